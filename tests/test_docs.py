"""The manual's commands and code work, its links lead somewhere, and its tables are current."""

import re
import shutil

import pytest

from benchmarks import pages
from tests.commands import ROOT, run, slow_but
from tests.manual import PAGES, blocks, run_page

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


QUICK_PAGES = [i for i, page in enumerate(PAGES) if page.name in ("python.md", "formats.md")]


@pytest.mark.parametrize("page", slow_but(PAGES, *QUICK_PAGES), ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path):
    if "\nnode " in page.read_text("utf-8") and not shutil.which("node"):
        pytest.skip("Node.js is not installed")
    run_page(page, tmp_path)


@each_page
def test_no_command_hides_from_the_tests(page):
    assert {language for language, _ in blocks(page)} <= {
        "sh",
        "text",
        "python",
        "py",
        "toml",
        "yaml",
    }
    # The tests below, test_record.py, test_cards.py or tox run each of these.
    tested = {"detection", "mutants", "record", "cost", "scoreboard", "moves", "accelerator"}
    assert set(re.findall(r"`python -m benchmarks\.(\w+)", page.read_text("utf-8"))) <= tested


@pytest.mark.slow
def test_the_benchmark_of_detection():
    printed = run(["benchmarks.detection", "--seeds=1", "CompiledPathLacksEpsilon", "Squash"], ROOT)
    assert "| optconform | 1 of 1 | 0 of 1 |\n| The usual test | 0 of 1 |" in printed.text


@pytest.mark.slow
def test_the_benchmark_of_random_changes():
    printed = run(["benchmarks.mutants", "--count=2", "--laws=0", "optim.adamax"], ROOT)
    assert re.search(r"\| rule \| 2 \| [12] \|", printed.text), printed.text


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"\[test\]' && (.*)", (ROOT / "README.md").read_text("utf-8"))
    assert command in (ROOT / ".ci/run").read_text().splitlines()


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            # As GitHub makes them.
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_generated_tables_are_those_of_the_code():
    for page, text in pages.pages().items():
        assert page.read_text("utf-8") == text, "run: python -m benchmarks.pages"


def test_a_new_topic_of_checks_needs_its_place_on_the_page():
    with pytest.raises(SystemExit, match="lacks <!-- generated: new -->"):
        pages.filled(ROOT / "docs/checks.md", {"new": ""})
