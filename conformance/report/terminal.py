"""The closing summary: each finding once, then what did not run, then the verdicts."""

from __future__ import annotations

import collections
from typing import Iterator

from rich.text import Text

from ..analysis.findings import Finding
from ..analysis.results import Outcome
from ..analysis.verdicts import Report, Verdict
from .tables import plain_table, table_text
from .text import LEVELS, phrase, printable, tally

_STYLES = {Verdict.CONFORMS: "green", Verdict.KNOWN: "yellow", Verdict.FAILS: "bold red"}
_PREFIXES = {Outcome.HAZARD: "hazard: ", Outcome.KNOWN_FAILURE: "known failure: "}


def render(report: Report, width: int, colour: bool = False) -> str:
    blocks = [
        _finding(finding, report.seed)
        for outcome in reversed(list(LEVELS))
        for port in report.ports
        for finding in port.findings
        if finding.lead.outcome is outcome
    ]
    blocks += ["\n".join(lines) for lines in (_matches(report), _not_run(report))]
    versions = ", ".join(f"{name} {version}" for name, version in report.environment.items())
    notes = [f"seed {report.seed}"] + ["strict"] * report.strict
    notes += ["the run did not finish"] * (not report.complete)
    closing = f"{versions}\nVerdict: {report.verdict.value} ({', '.join(notes)})"
    table = _table(report, width, colour)
    return "\n\n".join([*map(printable, filter(None, blocks)), table, printable(closing)])


def _finding(finding: Finding, seed: int) -> str:
    lead, problem = finding.lead, finding.problem
    rows = [(problem.place or "what happened", problem.detail)]
    if problem.deviation and lead.outcome is not Outcome.HAZARD:
        rows.append(("likely cause", finding.cause or "none of the common faults fits"))
    rows += [
        (label, text)
        for label, text in [("remedy", problem.remedy), ("reason", lead.reason)]
        if text
    ]
    checks = list(dict.fromkeys(case.check for case in finding.cases))
    others = f" and {len(checks) - 4} more" * (len(checks) > 4)
    count = len(finding.cases)
    seen = f"{count} case{'s' * (count > 1)} of {', '.join(checks[:4])}{others}; seed {seed}"
    rows += [("seen in", seen), ("reproduce", lead.reproduce)]
    headline = _PREFIXES.get(lead.outcome, "") + problem.headline
    lines = [f"{lead.port.name}: {headline} ({', '.join(lead.axes)})"]
    lines += [f"  {label + ':':<14} {text}" for label, text in rows]
    lines += [f"  {line}" for line in (problem.traceback or "").splitlines()]
    return "\n".join(lines)


def _matches(report: Report) -> Iterator[str]:
    for port in report.ports:
        if port.port.arguments:
            yield f"{port.port.name} is built as {port.port.arguments}"


def _not_run(report: Report) -> Iterator[str]:
    reasons: collections.Counter[str] = collections.Counter()
    for port in report.ports:
        reasons.update(port.skipped)
    if reasons:
        yield "Skipped, and so not verified:"
    for reason, count in reasons.most_common():
        yield f"{count:>6}  {reason}"


def _table(report: Report, width: int, colour: bool) -> str:
    table = plain_table("port", "verdict", "pass", "fail", "hazard", "skip", "variant")
    for column in table.columns[2:6]:
        column.justify, column.no_wrap = "right", True
    for port in report.ports:
        table.add_row(
            Text(printable(port.port.name)),
            Text(port.verdict.value, _STYLES.get(port.verdict, "")),
            *map(str, tally(port)),
            Text(printable(phrase("", port.variants))),
        )
    return table_text(table, width, colour)
