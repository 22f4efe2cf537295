"""Law 4: irrelevant things change nothing. Runs that differ only in one have equal outcomes."""

import functools
import itertools
import json
import tempfile
from pathlib import Path

import pytest

import optconform
from tests import commands
from tests.laws.cells import FRAMEWORKS, ORACLES, checked, each, options_for
from tests.laws.flaws import Flaw

# More calls than any stock optimizer makes in a step.
BUSY = 2000


def outcomes_in(document):
    (port,) = document["ports"]
    return {case["id"]: case["outcome"] for case in port["cases"]}


def outcomes_of(framework, oracle, flaw, **options):
    report = checked(framework, oracle, FRAMEWORKS[framework].flawed(flaw), **options)
    return outcomes_in(report.to_dict())


def faulty(framework):
    return f"{FRAMEWORKS[framework].__name__}:Faulty"


@functools.lru_cache(maxsize=None)
def _baseline(framework, oracle):
    """The outcomes of the framework's faulty optimizer, by the Python API."""
    outcomes = outcomes_in(checked(framework, oracle, faulty(framework)).to_dict())
    assert {"passed", "failed"} <= set(outcomes.values())
    return outcomes


def raising(error):
    def action():
        raise error

    return action


def exception_type(framework, oracle):
    # Only where a step runs as Python does it know its own number.
    where = "late" if framework in ("arrays", "torch") else "large"
    actions = raising(AssertionError("the buffer is full")), lambda: [][0]
    return [outcomes_of(framework, oracle, Flaw((where,), action=x, late=9)) for x in actions]


def exception_words(framework, oracle):
    errors = (RuntimeError(f"index 3 is out of bounds{x}") for x in ("", " in the cpu kernel"))
    runs = []
    for action in map(raising, errors):
        with pytest.raises(optconform.TargetError, match="cannot be run: its first step raises"):
            checked(framework, oracle, FRAMEWORKS[framework].flawed(Flaw(action=action)))
        runs.append(outcomes_of(framework, oracle, Flaw(("large",), action=action)))
    return runs


def busy_work(framework, oracle):
    def outcomes(calls):
        twin = FRAMEWORKS[framework].flawed(Flaw(busy_calls=calls))
        options = {"against": twin} if oracle == "twin" else {}
        return outcomes_of(framework, oracle, Flaw(("large",), 0.5, busy_calls=calls), **options)

    return outcomes(0), outcomes(BUSY)


def unused_argument(framework, oracle):
    report = checked(framework, oracle, faulty(framework), arguments={"note": "unused"})
    return _baseline(framework, oracle), outcomes_in(report.to_dict())


def _by_command(framework, oracle, prefix, *command):
    with tempfile.TemporaryDirectory() as folder:
        options = {**options_for(framework, oracle), "json": Path(folder, "report.json")}
        words = [f"--{prefix}{name}={value}" for name, value in options.items()]
        result = commands.run([*command, *words], commands.ROOT)
        assert result.returncode == 1, result.text
        return _baseline(framework, oracle), outcomes_in(json.loads(options["json"].read_text()))


def two_workers(framework, oracle):
    return _by_command(framework, oracle, "", "optconform", "check", faulty(framework), "-n2")


def through_pytest(framework, oracle):
    command = "pytest", "conformance", f"--impl={faulty(framework)}"
    return _by_command(framework, oracle, "impl-", *command)


def own_test_file(framework, oracle):
    def outcome(case):
        try:
            case.run()
        except pytest.skip.Exception as skip:
            return "hazard" if skip.msg.startswith("hazard: ") else "skipped"
        except pytest.fail.Exception:
            return "failed"
        return "passed"

    mark = optconform.parametrize_with_checks([faulty(framework)], **options_for(framework, oracle))
    cases = [case for case in mark.args[1] if not repr(case).startswith("earns_a_verdict")]
    found = {"{}[{}]".format(*repr(case).split("-", 1)): outcome(case) for case in cases}
    return _baseline(framework, oracle), found


IN_THE_PORT = exception_type, exception_words, busy_work, unused_argument
ENTRY_POINTS = two_workers, through_pytest, own_test_file
IRRELEVANT = {runs.__name__: runs for runs in (*IN_THE_PORT, *ENTRY_POINTS)}


def cells():
    """The entry points take turns, so that each meets every framework and every oracle."""
    for (i, framework), (j, oracle) in itertools.product(*map(enumerate, (FRAMEWORKS, ORACLES))):
        for runs in (*IN_THE_PORT, ENTRY_POINTS[(i + j) % len(ENTRY_POINTS)]):
            yield framework, oracle, runs.__name__


@each("framework,oracle,thing", cells())
def test_an_irrelevant_thing_changes_nothing(framework, oracle, thing):
    first, second = IRRELEVANT[thing](framework, oracle)
    changed = {x: (first.get(x), second.get(x)) for x in {*first, *second}}
    changed = {case: pair for case, pair in sorted(changed.items()) if pair[0] != pair[1]}
    # The laws cannot see a step that is half as long in every run.
    assert "failed" in first.values() or (oracle, thing) == ("laws", "busy_work")
    assert not changed, f"{len(changed)} outcomes change, such as {next(iter(changed.items()))}"
