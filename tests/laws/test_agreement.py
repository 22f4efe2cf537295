"""Law 1: a port agrees with itself. Law 2: the oracles agree. Both on every stock optimizer."""

import subprocess
import sys

import pytest

import optconform
from tests.commands import ROOT, environment
from tests.laws.cells import FRAMEWORKS, each
from tests.laws.in_arrays import RULES, arguments_for, on_arrays
from tests.laws.real_faults import REAL_FAULTS
from tests.verdicts import assert_earned, named

STOCK = [(framework, name) for framework, part in FRAMEWORKS.items() for name in part.STOCK]


def real_faults_in(report, framework, name, verdict):
    """Assert that the optimizer earns this verdict but for its real faults, and return those."""
    explained = {
        case: {x.script for x in REAL_FAULTS if x.explains(framework, name, case)}
        for case in named(report, "failed")
    }
    assert not [case for case, scripts in explained.items() if not scripts], report
    assert report.verdict == ("does not conform" if explained else verdict), report
    assert_earned(report)
    return set().union(*explained.values())


@each("framework,name", STOCK)
def test_a_port_agrees_with_itself(framework, name):
    optimizer = FRAMEWORKS[framework].STOCK[name]
    real_faults_in(optconform.check(optimizer, against=optimizer), framework, name, "conforms")
    assert optconform.compare(optimizer, optimizer).same


@each("framework,name", STOCK)
def test_the_oracles_agree(framework, name):
    optimizer = FRAMEWORKS[framework].STOCK[name]
    reports = {"laws": optconform.check(optimizer, "none")}
    rule = RULES.get(optconform.identify(optimizer).rule)
    if rule:
        reports["rule"] = optconform.check(optimizer)
        plain = on_arrays(rule, optimizer, reports["rule"].variants)
        arguments = arguments_for(rule, optimizer)
        reports["twin"] = optconform.check(optimizer, against=plain, arguments=arguments)
        if arguments:
            # A fault at the class's own defaults cannot show with these.
            reports["laws with arguments"] = optconform.check(
                optimizer, "none", arguments=arguments
            )
    found = {
        oracle: real_faults_in(x, framework, name, "consistent" if "laws" in oracle else "conforms")
        for oracle, x in reports.items()
    }
    if rule:
        assert found["rule"] >= found["laws"], "the rule misses a fault that the laws find"
        by_laws = found.get("laws with arguments", found["laws"])
        assert found["twin"] >= by_laws, "the twin misses a fault that the laws find"


@pytest.mark.exhaustive
@pytest.mark.laws
@pytest.mark.parametrize("script", sorted({fault.script for fault in REAL_FAULTS}))
def test_a_real_fault_shows_without_optconform(script):
    command = [sys.executable, ROOT / "examples/reproducers" / f"{script}.py"]
    shown = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert shown.stdout.startswith("reproduced"), shown
