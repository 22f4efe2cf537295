"""Under GitHub Actions, show each fault at the optimizer's line, and the table in the summary."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Iterable, Iterator, Sequence
from urllib.parse import quote

from ..errors import FAULT, NOT_JUDGED
from ..unreached import Source, line_of
from ..verdicts import LOST, NEW, Verdicts
from . import classes_in, closing_lines, printable


def commands(report: Verdicts) -> Iterator[str]:
    """Yield a workflow command for each thing that fails the run."""
    for finding in report.faults:
        lines = [finding.headline, finding.detail, finding.cause, finding.lead.reproduce]
        yield _error(finding.port, filter(None, lines), **_place(finding.lead.port.source))
    named = {finding.port for finding in report.faults}
    others = [(x.name, x.reason) for x in report.left_out if x.result in (FAULT, NOT_JUDGED)]
    if report.changes is not None:
        others = [(x.name, f"{x.kind}: {x.text}") for x in report.changes if x.kind in (NEW, LOST)]
    yield from (_error(name, [text]) for name, text in others if name not in named)


def _error(title: str, lines: Iterable[str], **place: str) -> str:
    """Return a command in which no text can end a property, or start another command."""
    properties = {**place, "title": f"optconform: {title}"}.items()
    listed = ",".join(f"{name}={_escaped(text, '[%:,]')}" for name, text in properties)
    return f"::error {listed}::{'%0A'.join(_escaped(line, '%') for line in lines)}"


def _escaped(text: str, special: str) -> str:
    return re.sub(special, lambda match: quote(match[0]), printable(text))


def _place(source: Source) -> dict[str, str]:
    """Return where an optimizer is defined. An installed copy stands for its file in the clone."""
    if not source.own:
        return {}
    root = os.environ.get("GITHUB_WORKSPACE", ".")
    tail = re.split(r"(?:site|dist)-packages[/\\]", source.own[0])[-1]
    file = next(filter(Path.is_file, (Path(root, x, tail) for x in ("", "src"))), source.own[0])
    path = Path(os.path.relpath(file, os.path.realpath(root)))
    return {"file": path.as_posix(), "line": str(line_of(*source.own))}


def summary(report: Verdicts) -> str:
    """Return the verdict and the tables in Markdown."""
    parts = [
        "### optconform",
        *map(_code, reversed(closing_lines(report))),
        _table(["Change", "In", "Details"], report.changes or ()),
        _table(["Optimizer", "Result", "Rule", "Details"], [x[:4] for x in classes_in(report)]),
    ]
    return "\n" + "\n\n".join(filter(None, parts)) + "\n"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [headings, ["---"] * len(headings), *(map(_code, row) for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) if rows else ""


def _code(text: str) -> str:
    """Mark a text as code, the only place where GitHub makes no link, mention or emoji of it."""
    plain = re.sub(r"[^\w ,.=/-]|_", lambda match: f"&#{ord(match[0])};", printable(text))
    return plain and f"<code>{plain}</code>"
