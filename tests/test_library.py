"""`module:PATTERN`, for `check` and for `identify`."""

import json
import re
from pathlib import Path

import pytest

import optconform
from optconform.errors import TargetError
from optconform.port.registry import members_of
from tests.commands import ARRAYS, ONE_CASE, ROOT
from tests.test_check_command import report_at


def rows_in(text):
    return dict(re.findall(r"^(\w+) {2,}(.*)$", text, re.MULTILINE))


def test_each_class_gets_a_row_whatever_the_others_do(run, tmp_path):
    cases = ("-k", "(dense_updates or checkpoint_resume or downhill) and float32", "-n1")
    result = run("optconform", "check", f"{ARRAYS}:*", "--json=r.json", "--html=r.html", *cases)
    rows = rows_in(result.stdout)
    assert result.returncode == 1, result.text
    for name, expected in {
        "Adam": "conforms +adam$",
        "HatAdam": "conforms +adam +epsilon_style=hat",
        "descent": "conforms +sgd",
        "ForgetfulAdam": "fault +adam +after",
        "Cubic": "consistent +the nearest is SGD",
        "Wrapper": "cannot be built +it requires inner",
        "Unbuildable": "cannot be built +RuntimeError: no licence key",
        "DiesWhenBuilt": "cannot be built +the port crashed",
    }.items():
        assert re.match(expected, rows[name])
    report = report_at(tmp_path / "r.json")
    count = len(report["ports"]) + len(report["left_out"])
    assert f"[{count}/{count}]" in result.stderr
    assert "no licence key" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(("pattern", "code"), [("[CW]*", 0), ("W*", 2), ("Z*", 2)])
def test_exit_0_takes_something_verified_and_nothing_failed(run, tmp_path, pattern, code):
    result = run("optconform", "check", f"{ARRAYS}:{pattern}", "-n0", "--json=r.json", "-kdownhill")
    assert result.returncode == code, result.text
    if pattern != "Z*":
        assert "Wrapper" in json.dumps(report_at(tmp_path / "r.json")["left_out"])


def test_a_class_without_a_rule_on_which_no_chosen_case_runs_fails_nothing():
    both, alone = (
        optconform.check(f"{ARRAYS}:{pattern}", select="checkpoint_resume")
        for pattern in ("[AC]*", "C*")
    )
    assert (both.verdict, alone.verdict) == ("conforms", "not judged")


def test_identify_goes_on_past_a_class_that_hangs(run, tmp_path):
    (tmp_path / "library.py").write_text(
        Path(ARRAYS).read_text() + "class Asleep(Adam):\n    def step(self, x, g): time.sleep(99)"
    )
    result = run("optconform", "identify", "library:[AH]*", "--timeout=3")
    rows = rows_in(result.stdout)
    assert result.returncode == 1, result.text
    assert re.match("fault +the port hung in `step`", rows["Asleep"])
    assert re.match("adam +epsilon_style=hat", rows["HatAdam"])


LIBRARY = """\
import ctypes, time
from tests.ports.arrays import Adam as _Adam, TooFarAdam

class Good(_Adam): ...

class Segfaults(_Adam):
    def step(self, weights, gradients):
        ctypes.string_at(0)

class Hangs(_Adam):
    def step(self, weights, gradients):
        time.sleep(99)

class PickyAdam(TooFarAdam):
    def __init__(self, lr=0.1, betas=(0.9, 0.99), eps=1e-8, block=1):
        assert block == 1
        super().__init__(lr, betas, eps)

class Paged(_Adam):
    def __init__(self, lr=0.1, betas=(0.9, 0.99), eps=1e-8, block=1):
        super().__init__(lr, betas, eps)

class Descent:
    def __init__(self, lr=0.1):
        self.lr = lr

    def step(self, w, dw):
        return [x - self.lr * g for x, g in zip(w, dw)]

class Dated(Descent):
    def step(self, gradients, weights): ...
"""


@pytest.fixture
def check(run, tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    options = ("--json=r.json", "--timeout=3", *ONE_CASE)
    return lambda pattern, *more: run(
        "optconform", "check", f"library:{pattern}", *options, *more, PYTHONPATH=str(ROOT)
    )


@pytest.mark.parametrize(
    ("pattern", "name", "row"),
    [
        ("[GS]*", "Segfaults", "fault +the port crashed in `step`"),
        ("[GH]*", "Hangs", "fault +the port hung in `step`"),
        ("Segfaults", "Segfaults", "fault +the port crashed in `step`"),
    ],
)
@pytest.mark.slow
def test_a_crash_or_a_hang_in_a_step_is_a_fault(check, tmp_path, pattern, name, row):
    result = check(pattern)
    assert result.returncode == 1, result.text
    assert re.match(row, rows_in(result.stdout)[name])
    assert report_at(tmp_path / "r.json")["verdict"] == "does not conform"


@pytest.mark.parametrize(
    ("pattern", "option", "code", "text"),
    [
        ("[GT]*", "--arg=eps=1e-6", 1, "TooFarAdam +fault"),
        ("[DT]*", "--variant=epsilon_style=paper", 1, "Descent +conforms"),
        ("P*", "--arg=block=2", 2, "PickyAdam +not judged"),
        ("G*", "--arg=epss=1e-6", 2, "takes the argument epss; did you mean eps"),
        ("G*", "--variant=epsilon_stile=hat", 2, "did you mean epsilon_style"),
    ],
)
@pytest.mark.slow
def test_no_option_hides_a_class_or_is_ignored(check, pattern, option, code, text):
    result = check(pattern, option, "-n0")
    assert (result.returncode, bool(re.search(text, result.text))) == (code, True), result.text


def test_a_class_gets_a_row_whatever_its_arguments_are_called(check):
    rows = rows_in(check("D*", "-n0").stdout)
    assert re.match("conforms +sgd", rows["Descent"])
    assert re.match("cannot be built .* has no adapter", rows["Dated"])


def test_a_library_that_does_not_import_leaves_no_older_verdict(run, tmp_path):
    names = {"--json": "r.json", "--html": "r.html", "--junitxml": "r.xml"}
    for name in names.values():
        (tmp_path / name).write_text("conforms")
    options = [f"{option}={name}" for option, name in names.items()]
    assert run("optconform", "check", "nonesuch:*", *options).returncode == 2
    assert all("not judged" in (tmp_path / name).read_text() for name in names.values())


def test_a_scheduler_is_no_member():
    with pytest.raises(TargetError, match="has no optimizer"):
        members_of("torch.optim.lr_scheduler:Step*")


def test_a_frameworks_base_class_and_helpers_are_no_members():
    names = {member.rpartition(":")[2] for member in members_of("torch.optim:*")}
    assert {"Adam", "Muon", "LBFGS"} <= names
    assert not names & {"Optimizer", "lr_scheduler"}
