"""What a run sends to its controller, and what it writes in the end.

Bad paths are refused early, and no file keeps an older verdict.
"""

from __future__ import annotations

import base64
import collections
import functools
import os
import pickle
import shutil
from typing import Any, Callable, NamedTuple, Sequence

from ..baseline import Baseline
from ..report import document, files, github, indented, printable
from ..report.files import Output
from ..results import CaseResult, LeftOut, Outcome
from ..verdicts import Extent, Verdicts


def packed(value: Any) -> str:
    """Return a value as text, which xdist and every plugin that logs reports can send."""
    return base64.b64encode(pickle.dumps(value, protocol=4)).decode()


def unpacked(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))


_BLANK_JUNIT = (
    '<testsuites><testsuite name="optconform" tests="1" errors="1"><testcase name="verdict">'
    '<error message="not judged"/></testcase></testsuite></testsuites>'
)


def prepare(option: Any, targets: Sequence[str], junit: str | None) -> None:
    """Check each output's path, and make it say "not judged" until there is a verdict."""
    junit = junit and os.path.abspath(os.path.expanduser(os.path.expandvars(junit)))
    # pytest makes the missing folders, so the first of them is what must be writable.
    while junit and not os.path.exists(os.path.dirname(junit)):
        junit = os.path.dirname(junit)
    blank = Verdicts([], option.impl_seed, option.impl_strict, Extent(0, finished=False))
    outputs = [
        Output(option.impl_json, files.json_text(document.render(blank))),
        Output(option.impl_html, files.BLANK_PAGE),
        Output(option.impl_script, is_script=True),
        Output(junit, _BLANK_JUNIT),
    ]
    files.reserve(outputs, [*targets, option.impl_rule, option.impl_against, option.impl_baseline])
    if option.impl_html:
        files.page_module("report")


def baseline_in(option: Any, targets: Sequence[str]) -> Baseline | None:
    file = option.impl_baseline
    return None if file is None else Baseline(file, targets, option.impl_seed)


def write(option: Any, report: Verdicts) -> list[str]:
    """Write the reports and the script. Returns notes for the terminal."""
    if option.impl_json:
        files.write_whole(option.impl_json, files.json_text(document.render(report)))
    if option.impl_html:
        files.write_whole(option.impl_html, files.page_module("report").render(report))
    if option.impl_script:
        if report.script is None:
            return ["No script was written: no fault here fits in a short one."]
        files.write_whole(option.impl_script, report.script)
    return []


def show(terminalreporter: Any, report: Verdicts, notes: Sequence[str] = ()) -> None:
    from ..report import terminal

    width = shutil.get_terminal_size().columns if terminalreporter.isatty else 100
    option = terminalreporter.config.option
    in_full = option.verbose > 0 or getattr(option, "impl_in_full", False)
    text = terminal.render(report, width, terminalreporter.hasmarkup, in_full)
    terminalreporter.write_sep("=", "optconform")
    commands = github.commands(report) if os.environ.get("GITHUB_ACTIONS") == "true" else ()
    for line in [*commands, *text.splitlines(), *notes]:
        terminalreporter.write_line(line)
    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary:
        try:
            with open(summary, "a", encoding="utf-8") as file:
                file.write(github.summary(report))
        except OSError as error:
            terminalreporter.write_line(printable(f"cannot write {summary}: {error.strerror}"))


class Terms(NamedTuple):
    """Those of one call of `optconform.cases`."""

    rows: tuple[LeftOut, ...]
    all_cases: int
    seed: int
    strict: bool
    quick: bool
    # The path of one, if any.
    baseline: str


def summarise(terminalreporter: Any, texts: Sequence[str], finished: bool) -> None:
    """Show the report on the cases that ran in a user's own test file."""
    results: dict[Terms, dict[str, CaseResult]] = collections.defaultdict(dict)
    for terms, result in map(unpacked, texts):
        results[terms][result.name] = result
    for terms in sorted(results):
        extent = Extent(terms.all_cases, finished, (), terms.rows, terms.quick)
        report = Verdicts.of(results[terms].values(), terms.seed, terms.strict, extent)
        baseline = terms.baseline and Baseline(terms.baseline, (), terms.seed)
        show(terminalreporter, baseline.applied_to(report) if baseline else report)


End = Callable[[str], Any]


class Ends(NamedTuple):
    """A test runner's ways to end a test with a message."""

    skip: End
    expected_failure: End
    fail: End


def in_pytest() -> Ends:
    import pytest

    return Ends(pytest.skip, pytest.xfail, functools.partial(pytest.fail, pytrace=False))


def conclude(result: CaseResult, strict: bool, how_to_repeat: str, ends: Ends) -> None:
    """End a test as its case ended."""
    __tracebackhide__ = True
    problem = result.problem
    if result.outcome is Outcome.SKIPPED:
        ends.skip(printable(str(result.reason)))
    if result.outcome is Outcome.KNOWN_FAILURE:
        ends.expected_failure(printable(str(result.reason)))
    if problem is None:
        return
    lines = [problem.headline, problem.place, problem.detail, problem.remedy, problem.traceback]
    text = indented("\n".join(filter(None, [*lines, *problem.causes[:1], how_to_repeat])))
    if result.outcome is Outcome.HAZARD and not strict:
        ends.skip(f"hazard: {text}")
    if result.is_old:
        ends.expected_failure(f"as in the baseline: {printable(problem.headline)}")
    ends.fail(text)
