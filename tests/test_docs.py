"""The commands and code in the docs work, in the order in which each page shows them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from optconform import reference
from tests.commands import ROOT, environment
from tests.ports.catalogue import CHECKS

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
# tests/test_moves.py runs this one.
MOVES = ROOT / "docs" / "comparing.md"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# Enough of the suite to give each command its exit code. A command's own -k wins.
FEW_CASES = (
    "-k '(dense_updates or repeated_indices or config) and float32 and not (session or function)'"
)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def runs_elsewhere(command):
    """.ci/run and tox make environments, and test_torch.py and test_moves.py have the rest."""
    return re.match(r"python3 -m venv|pip |tox|.*'torch.optim:\*'  # exits|.*Adam torch", command)


@pytest.mark.parametrize("page", [x for x in PAGES if x != MOVES], ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path):
    run_page(page, tmp_path)


def run_page(page, tmp_path):
    if "\nnode " in page.read_text("utf-8") and not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    for name in ("examples", "conformance"):
        shutil.copytree(ROOT / name, tmp_path / name)
    variables = environment(
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        PYTHONPATH=str(tmp_path / "examples/my_port"),
        PYTEST_ADDOPTS=FEW_CASES,
        CUDA_VISIBLE_DEVICES="",
    )

    def output_of(command, code):
        result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True)
        assert result.returncode == code, (command, result.stdout + result.stderr)
        return result.stdout.decode()

    printed = ""
    for language, text in blocks(page):
        if language == "python":
            output_of([sys.executable, "-c", text], 0)
        elif language == "text":
            assert text in printed
        elif language == "sh":
            for line in text.splitlines():
                if not runs_elsewhere(line):
                    printed = output_of(["bash", "-c", line], int("# exits 1" in line))


def test_ci_runs_the_readmes_test_command():
    command = (ROOT / ".ci/run").read_text().splitlines()[-1]
    assert f" && {command}\n```" in (ROOT / "README.md").read_text("utf-8")


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            # As GitHub makes them.
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_each_check_is_listed_in_its_own_words():
    page = (ROOT / "docs/checks.md").read_text("utf-8")
    listed = dict(re.findall(r"^\| `(\w+)` \| ([^|]*) \|$", page, re.MULTILINE))
    assert listed == {name: check.function.__doc__ for name, check in CHECKS.items()}


def test_the_rules_page_has_the_references_defaults():
    page = (ROOT / "docs/rules.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \|.*\| (`learning_rate` .*) \|$", page, re.MULTILINE)
    assert len(rows) == 9
    for name, fields in rows:
        for field, value in re.findall(r"`(\w+)` \(([\d.e-]+)\)", fields):
            assert getattr(getattr(reference, name)(), field) == float(value), (name, field)
    assert f"NAdam's rate is {reference.NAdam().learning_rate}," in page
    assert f"AdaBelief's epsilon is {reference.AdaBelief().epsilon}." in page
