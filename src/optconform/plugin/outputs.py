"""What a run sends to its controller, and what it writes in the end.

Bad paths are refused early, and no file keeps an older verdict.
"""

from __future__ import annotations

import base64
import collections
import os
import pickle
import shutil
from typing import Any, NamedTuple, Sequence

from ..report import document, files
from ..report.files import Output
from ..results import CaseResult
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
    files.reserve(outputs, [*targets, option.impl_rule, option.impl_against])
    if option.impl_html:
        files.page_module("report")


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

    width = shutil.get_terminal_size().columns if terminalreporter.isatty else 130
    option = terminalreporter.config.option
    in_full = option.verbose > 0 or getattr(option, "impl_in_full", False)
    text = terminal.render(report, width, terminalreporter.hasmarkup, in_full)
    terminalreporter.write_sep("=", "optconform")
    for line in [*text.splitlines(), *notes]:
        terminalreporter.write_line(line)


class Terms(NamedTuple):
    """Those of one use of `parametrize_with_checks`."""

    ports: tuple[str, ...]
    all_cases: int
    seed: int
    strict: bool
    quick: bool


def summarise(terminalreporter: Any, texts: Sequence[str], finished: bool) -> None:
    """Show the report on the cases that ran in a user's own test file."""
    results: dict[Terms, dict[str, CaseResult]] = collections.defaultdict(dict)
    for terms, result in map(unpacked, texts):
        results[terms][result.name] = result
    for terms in sorted(results):
        extent = Extent(terms.all_cases, finished, quick=terms.quick)
        show(
            terminalreporter, Verdicts.of(results[terms].values(), terms.seed, terms.strict, extent)
        )
