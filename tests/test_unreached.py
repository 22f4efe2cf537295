"""The report names the optimizer's lines that no case ran, and leaves other measurements alone."""

import json
import os
import pty
import subprocess
import sys
import textwrap

import pytest

import optconform
from tests.commands import environment, run

SOURCE = '''\
import helpers


class Descent:
    def __init__(self, lr=0.01, style="plain", halve=False):
        if lr < 0:
            raise ValueError(lr)
        self.lr, self.style, self.halve = lr, style, halve

    def step(self, weights, gradients):
        if self.style == "<b>signed":
            gradients = [g / abs(g) for g in gradients]
            gradients = list(gradients)
        if self.halve:
            gradients = [g / 2 for g in gradients]
        return [helpers.moved(x, g, self.lr) for x, g in zip(weights, gradients)]

    def reset(self):
        """Nothing calls this."""
        self.lr = 0.01

    def __repr__(self):
        return "Descent()"
'''
HELPERS = """\
def moved(x, g, rate):
    if rate < 100:
        return x - rate * g
    return x


def for_other_optimizers():
    return 1
"""
NEVER = {
    "descent.py:12-13": 'if self.style == "<b>signed"',
    "descent.py:20": "def reset",
    "helpers.py:4": "else of if rate < 100",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "descent.py").write_text(SOURCE)
    (tmp_path / "helpers.py").write_text(HELPERS)
    return tmp_path


def test_each_report_names_the_lines_and_their_conditions(folder):
    command = ["optconform", "check", "descent.py:Descent", "--json=r.json", "--html=r.html"]
    result = run(command, folder)
    assert result.returncode == 0, result.text
    (port,) = json.loads((folder / "r.json").read_text())["ports"]
    assert {x["place"]: x["guard"] for x in port["unreached"] if not x["only_laws"]} == NEVER
    assert [x["place"] for x in port["unreached"] if x["only_laws"]] == ["descent.py:15"]
    page = (folder / "r.html").read_text()
    assert all(place in page and place in result.text for place in NEVER)
    assert "&lt;b&gt;signed" in page


def test_without_a_formula_the_laws_are_enough_and_a_part_of_the_plan_names_nothing(folder):
    def unreached(**options):
        report = optconform.check(f"{folder}/descent.py:Descent", "none", **options)
        return report.to_dict()["ports"][0]["unreached"]

    assert [x["place"] for x in unreached()] == list(NEVER)
    assert unreached(select="dense_updates") is None
    assert unreached(quick=True) is None


def test_pytest_cov_still_sees_the_lines_that_the_cases_run(folder):
    (folder / "test_it.py").write_text(
        "import optconform, descent\n"
        "@optconform.parametrize_with_checks([descent.Descent], 'none')\n"
        "def test_it(case):\n"
        "    case.run()\n"
    )
    result = run(["pytest", "--cov=descent", "--cov-report=json"], folder)
    assert result.returncode == 0, result.text
    measured = json.loads((folder / "coverage.json").read_text())["files"]["descent.py"]
    # No probe passes `halve`, so only a case can have run line 15.
    assert measured["missing_lines"] == [7, 12, 13, 20, 23]


@pytest.mark.parametrize(("rate", "is_shown"), [("rate", False), ("1.01 * rate", True)])
def test_a_terminal_shows_a_fault_before_the_report(folder, rate, is_shown):
    (folder / "helpers.py").write_text(HELPERS.replace("rate * g", f"{rate} * g"))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "optconform", "check", "descent.py:Descent", "--rule=sgd"]
    subprocess.run(
        [*command, "--quick"],
        cwd=folder,
        env=environment(TERM="xterm"),
        stdout=subprocess.DEVNULL,
        stderr=theirs,
    )
    shown = os.read(ours, 100_000).decode(errors="replace")
    assert shown.count("FAULT: Descent/sgd: the update does not follow the rule") == is_shown


def test_a_function_that_ran_only_in_skipped_cases_is_named(folder):
    refusing = SOURCE.replace("[g / 2 for g in gradients]", "helpers.halved(gradients)")
    (folder / "descent.py").write_text(refusing)
    (folder / "helpers.py").write_text(f"{HELPERS}\n\ndef halved(gradients):\n    return typo\n")
    (port,) = optconform.check(f"{folder}/descent.py:Descent", "none").to_dict()["ports"]
    assert {x["place"] for x in port["unreached"]} == {*NEVER, "descent.py:15", "helpers.py:12"}


def test_a_function_that_made_a_closure_on_import_is_not_named(folder):
    closure = textwrap.indent(HELPERS.partition("\n\n")[0], "    ")
    maker = f"def make():\n{closure}\n    return moved\n\n\nmoved = make()\n"
    (folder / "helpers.py").write_text(maker)
    (port,) = optconform.check(f"{folder}/descent.py:Descent", "none").to_dict()["ports"]
    assert [x["place"] for x in port["unreached"] if "helpers" in x["place"]] == ["helpers.py:5"]


def test_the_lines_of_the_plain_optimizer_in_the_same_folder_do_not_count(folder):
    (folder / "plain.py").write_text(SOURCE)
    report = optconform.check(f"{folder}/descent.py:Descent", against=f"{folder}/plain.py:Descent")
    assert [x["place"] for x in report.to_dict()["ports"][0]["unreached"]] == list(NEVER)
