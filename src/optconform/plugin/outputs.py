"""What a run writes. Bad paths are refused early, and no file keeps an older verdict."""

from __future__ import annotations

import os
import shutil
from typing import Any, Sequence

from ..analysis.verdicts import Extent, Verdicts
from ..report import document, files
from ..report.files import Output

_PAGE = "optconform.report.page"
_BLANK_JUNIT = (
    '<testsuites><testsuite name="optconform" tests="1" errors="1"><testcase name="verdict">'
    '<error message="not judged"/></testcase></testsuite></testsuites>'
)


def prepare(option: Any, targets: Sequence[str], junit: str | None) -> None:
    """From now on each report says "not judged", until the run has something better to say."""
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
        files.page_module(_PAGE)


def write(option: Any, report: Verdicts) -> list[str]:
    """Returns notes for the terminal."""
    if option.impl_json:
        files.write_json(option.impl_json, document.render(report))
    if option.impl_html:
        files.write_whole(option.impl_html, files.page_module(_PAGE).render(report))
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
