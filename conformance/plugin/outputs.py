"""What a run writes. Bad paths are refused early, and no file keeps an older verdict."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any, Sequence

from ..analysis.errors import TargetError
from ..analysis.verdicts import Extent, Report
from ..report import document, files


def prepare(option: Any) -> None:
    """From now on each report says "not judged", until the run has something better to say."""
    junit = option.impl and getattr(option, "xmlpath", None)
    junit = junit and os.path.abspath(os.path.expanduser(junit))
    paths = _paths(option)
    if len({os.path.realpath(path) for path in [*paths, *filter(None, [junit])]}) < len(
        paths
    ) + bool(junit):
        raise TargetError("each report needs a file of its own")
    # pytest makes the missing folders, so the first of them is what must be writable.
    while junit and not os.path.exists(os.path.dirname(junit)):
        junit = os.path.dirname(junit)
    sources = [target.rpartition(":")[0] for target in [*option.impl, option.impl_rule or ""]]
    for path in filter(None, [*paths, junit]):
        files.require_writable(path, sources)
    blank = Report([], option.impl_seed, option.impl_strict, Extent(0, finished=False))
    # A Python file may turn out to be the port's, which only importing it can tell.
    older = [path for path in paths if os.path.isfile(path) and not path.endswith(".py")]
    if option.impl_json in older:
        files.write_json(option.impl_json, document.render(blank))
    if option.impl_html:
        page = _page()
        if option.impl_html in older:
            files.write_whole(option.impl_html, page.render(blank))


def require_no_source(option: Any) -> None:
    """Call this once the ports are loaded."""
    existing = [path for path in _paths(option) if os.path.isfile(path)]
    modules = list(sys.modules.values()) if existing else []
    sources = [vars(module).get("__file__") for module in modules if hasattr(module, "__dict__")]
    for path in existing:
        files.require_writable(path, [source for source in sources if isinstance(source, str)])


def write(option: Any, report: Report) -> list[str]:
    """Returns notes for the terminal."""
    if option.impl_json:
        files.write_json(option.impl_json, document.render(report))
    if option.impl_html:
        files.write_whole(option.impl_html, _page().render(report))
    if option.impl_script:
        findings = [finding for port in report.ports for finding in port.findings]
        script = next(filter(None, (finding.problem.script for finding in findings)), None)
        if script is None:
            return ["No script was written: no fault here fits in a short one."]
        files.write_whole(option.impl_script, script)
    return []


def show(terminalreporter: Any, report: Report, notes: Sequence[str] = ()) -> None:
    from ..report import terminal

    width = terminalreporter._tw.fullwidth if terminalreporter.isatty else 130
    text = terminal.render(report, int(width), terminalreporter.hasmarkup)
    terminalreporter.write_sep("=", "optconform")
    for line in [*text.splitlines(), *notes]:
        terminalreporter.write_line(line)


def _paths(option: Any) -> list[str]:
    return [path for path in (option.impl_json, option.impl_html, option.impl_script) if path]


def _page() -> Any:
    try:
        return importlib.import_module("..report.page", __package__)
    except ImportError as error:
        raise TargetError("an HTML report needs: pip install jinja2 matplotlib") from error
