"""The closing summary: each finding once, then what did not run, then the verdicts."""

from __future__ import annotations

import collections
import io
import re
from typing import Any, Iterator

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from optconform.conformance.harness.identification import phrase
from optconform.conformance.report.model import CONFORMS, FAILS, KNOWN, Report

_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {CONFORMS: "green", KNOWN: "yellow", FAILS: "bold red"}
_PREFIXES = {"hazard": "hazard: ", "known": "known failure: "}


def printable(text: str) -> str:
    """Text from a port cannot move the cursor or change colours."""
    return _CONTROLS.sub(lambda match: ascii(match.group())[1:-1], text)


def render(report: Report, width: int, colour: bool = False) -> str:
    blocks = [
        finding_text(port["name"], finding, report["seed"])
        for level in ("hazard", "known", "error", "fault")
        for port in report["ports"]
        for finding in port["findings"]
        if finding["level"] == level
    ]
    blocks += ["\n".join(lines) for lines in (_matches(report), _not_run(report))]
    versions = ", ".join(f"{name} {version}" for name, version in report["environment"].items())
    notes = [f"seed {report['seed']}"] + ["strict"] * report["strict"]
    notes += ["the run did not finish"] * (not report["complete"])
    closing = f"{versions}\nVerdict: {report['verdict']} ({', '.join(notes)})"
    table = _table(report, width, colour)
    return "\n\n".join([*map(printable, filter(None, blocks)), table, printable(closing)])


def finding_text(port: str, finding: dict[str, Any], seed: int) -> str:
    headline = _PREFIXES.get(finding["level"], "") + finding["headline"]
    rows = [(finding["place"] or "what happened", finding["detail"])]
    if finding["mismatch"] and finding["level"] != "hazard":
        rows.append(("likely cause", finding["cause"] or "none of the common faults fits"))
    rows += [(label, finding[label]) for label in ("remedy", "reason") if finding[label]]
    checks = list(dict.fromkeys(case.partition("[")[0] for case in finding["cases"]))
    others = f" and {len(checks) - 4} more" * (len(checks) > 4)
    count = len(finding["cases"])
    seen = f"{count} case{'s' * (count > 1)} of {', '.join(checks[:4])}{others}; seed {seed}"
    rows += [("seen in", seen), ("reproduce", finding["reproduce"])]
    lines = [f"{port}: {headline} ({', '.join(finding['axes'])})"]
    lines += [f"  {label + ':':<14} {text}" for label, text in rows]
    lines += [f"  {line}" for line in (finding["traceback"] or "").splitlines()]
    return "\n".join(lines)


def _matches(report: Report) -> Iterator[str]:
    for port in report["ports"]:
        if port["arguments"]:
            yield f"{port['name']} is built as {port['arguments']}"


def _not_run(report: Report) -> Iterator[str]:
    reasons: collections.Counter[str] = collections.Counter()
    for port in report["ports"]:
        reasons.update({skip["reason"]: skip["cases"] for skip in port["skipped"]})
    if reasons:
        yield "Skipped, and so not verified:"
    for reason, count in reasons.most_common():
        yield f"{count:>6}  {reason}"


def _table(report: Report, width: int, colour: bool) -> str:
    table = plain_table("port", "verdict", "pass", "fail", "hazard", "skip", "variant")
    for column in table.columns[2:6]:
        column.justify, column.no_wrap = "right", True
    for port in report["ports"]:
        counts = port["counts"]
        failed = counts["failed"] + counts["known_failure"] + counts["error"]
        table.add_row(
            Text(printable(port["name"])),
            Text(port["verdict"], _STYLES.get(port["verdict"], "")),
            *map(str, (counts["passed"], failed, counts["hazard"], counts["skipped"])),
            Text(printable(phrase("", port["variants"]))),
        )
    return table_text(table, width, colour)


def plain_table(*headings: str) -> Table:
    columns = [Column(heading, overflow="fold") for heading in headings]
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )


def table_text(table: Table, width: int, colour: bool = False) -> str:
    text = io.StringIO()
    Console(file=text, width=width, force_terminal=colour).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
