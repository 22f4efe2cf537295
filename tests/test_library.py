"""`module:PATTERN`, for `check` and for `identify`."""

import json
import re
from pathlib import Path

import pytest

from optconform.conformance.ports.library import members_of
from tests.commands import ARRAYS, ONE_CASE
from tests.test_check_command import report_at


def rows_in(text):
    return dict(re.findall(r"^(\w+) {2,}(.*)$", text, re.MULTILINE))


def test_each_class_gets_a_row_whatever_the_others_do(run, tmp_path):
    cases = ("-k", "(dense_updates or checkpoint_resume) and float32", "-n1")
    result = run("optconform", "check", f"{ARRAYS}:*", "--json=r.json", "--html=r.html", *cases)
    rows = rows_in(result.stdout)
    assert result.returncode == 1, result.text
    for name, expected in {
        "Adam": "conforms +adam +epsilon paper",
        "descent": "conforms +sgd",
        "ForgetfulAdam": "fault +adam +after",
        "Cubic": "no rule",
        "Wrapper": "cannot be built +it requires inner",
        "Unbuildable": "cannot be built +RuntimeError: no licence key",
        "DiesWhenBuilt": "cannot be built +the port crashed",
    }.items():
        assert re.match(expected, rows[name])
    report = report_at(tmp_path / "r.json")
    count = len(report["ports"]) + len(report["left_out"])
    assert f"[{count}/{count}]" in result.stderr
    assert "no licence key" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(("pattern", "code"), [("[AC]*", 0), ("[CW]*", 2), ("Z*", 2)])
def test_exit_0_takes_something_verified_and_nothing_failed(run, tmp_path, pattern, code):
    result = run("optconform", "check", f"{ARRAYS}:{pattern}", "-n0", "--json=r.json", *ONE_CASE)
    assert result.returncode == code, result.text
    if pattern != "Z*":
        assert "Cubic" in json.dumps(report_at(tmp_path / "r.json")["left_out"])


def test_identify_goes_on_past_a_class_that_hangs(run, tmp_path):
    (tmp_path / "library.py").write_text(
        Path(ARRAYS).read_text() + "class Asleep(Adam):\n    def step(self, x, g): time.sleep(99)"
    )
    result = run("optconform", "identify", "library:[AH]*", "--timeout=3")
    rows = rows_in(result.stdout)
    assert result.returncode == 0, result.text
    assert "the port hung" in rows["Asleep"]
    assert re.match("adam +epsilon hat", rows["HatAdam"])


def test_a_frameworks_base_class_and_helpers_are_no_members():
    names = {member.rpartition(":")[2] for member in members_of("torch.optim:*")}
    assert {"Adam", "Muon", "LBFGS"} <= names
    assert not names & {"Optimizer", "lr_scheduler"}
