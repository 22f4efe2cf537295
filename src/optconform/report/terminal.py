"""The closing summary: each finding once, then what did not run, then the verdicts."""

from __future__ import annotations

import collections
from typing import Iterable, Iterator

from rich.style import Style
from rich.text import Text

from ..analysis.errors import SkipKind
from ..analysis.findings import Finding
from ..analysis.results import Outcome
from ..analysis.verdicts import PortVerdict, Verdict, Verdicts
from .tables import plain_table, rows_text, table_text
from .text import advice, basis, extent, left_aside, packing, phrase, printable, tally

_STYLES = {
    Verdict.CONFORMS: "green",
    Verdict.CONSISTENT: "green",
    Verdict.KNOWN: "yellow",
    Verdict.FAILS: "bold red",
}
_HEADINGS = {
    Outcome.FAILED: ("FAULT", "bold red"),
    Outcome.ERROR: ("ERROR OF THE SUITE", "bold magenta"),
    Outcome.KNOWN_FAILURE: ("known failure", "yellow"),
    Outcome.HAZARD: ("hazard", "yellow"),
}
# A library has hundreds.
_MOST_REASONS = 20


def render(report: Verdicts, width: int, colour: bool = False) -> str:
    blocks = [
        _finding(finding, report.seed, colour)
        for outcome in _HEADINGS
        for port in report.ports
        for finding in port.findings
        if finding.lead.outcome is outcome
    ]
    blocks += [
        _block(_notes(report)),
        _block(_not_run(report)),
        _block(_untried(report)),
        _block(left_aside(report)),
        _table(report, width, colour)
        if report.extent.left_out is None
        else _library(report, width),
    ]
    versions = ", ".join(f"{name} {version}" for name, version in report.environment.items())
    notes = [f"seed {report.seed}", *["strict"] * report.strict]
    notes += ["the run did not finish"] * (not report.extent.finished)
    verdict = f"Verdict: {report.verdict.value}{extent(report)} ({', '.join(notes)})"
    return "\n\n".join(filter(None, [*blocks, _block([versions, verdict])]))


def _block(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def _finding(finding: Finding, seed: int, colour: bool) -> str:
    lead, problem = finding.lead, finding.problem
    rows = [(problem.place or "what happened", problem.detail)]
    if finding.cause:
        rows.append(("likely cause", finding.cause))
    rows += [
        (label, text)
        for label, text in [("remedy", problem.remedy), ("reason", lead.reason)]
        if text
    ]
    checks = finding.checks
    others = f" and {len(checks) - 4} more" * (len(checks) > 4)
    count = len(finding.cases)
    seen = f"{count} case{'s' * (count > 1)} of {', '.join(checks[:4])}{others}; seed {seed}"
    rows += [("seen in", seen), ("reproduce", lead.reproduce)]
    label, style = _HEADINGS[lead.outcome]
    heading = f"{lead.port.name}: {problem.headline} ({', '.join(lead.axes)})"
    lines = [heading, *(f"  {name + ':':<14} {text}" for name, text in rows)]
    lines += [f"  | {line}" for line in (problem.traceback or "").splitlines()]
    return f"{Style.parse(style).render(label) if colour else label}: {_block(lines)}"


def _notes(report: Verdicts) -> Iterator[str]:
    for port in report.ports:
        if packing(port):
            yield f"{port.port.name} {packing(port)}"
        if port.port.is_member and not port.port.rule:
            continue
        if port.port.arguments:
            yield f"{port.port.name} is built as {port.port.arguments}"
        if basis(port.port):
            yield f"{port.port.name} {basis(port.port)}"
        if port.declinable:
            yield f"{port.port.name}: {advice(port)}"


def _untried(report: Verdicts) -> Iterator[str]:
    ports = collections.defaultdict(list)
    for port in report.ports:
        if port.port.rule or not port.port.is_member:
            ports["Constructor arguments never tried", ", ".join(port.port.untried)].append(
                port.port.name
            )
            ports["Arguments that changed no step", ", ".join(port.idle_arguments)].append(
                port.port.name
            )
    for (what, arguments), names in ports.items():
        if arguments:
            yield f"{what} in {', '.join(names)}: {arguments}"


def _not_run(report: Verdicts) -> Iterator[str]:
    skipped = [x for x in report.skipped.items() if not x[0].startswith(SkipKind.NO_EFFECT.value)]
    shown = skipped if report.extent.left_out is None else skipped[:_MOST_REASONS]
    if skipped:
        yield "Skipped, and so not verified:"
    for reason, count in shown:
        yield f"{count:>6}  {reason}"
    rest = sum(count for _, count in skipped[len(shown) :])
    if rest:
        yield f"{rest:>6}  for other reasons, which --json lists"


def _table(report: Verdicts, width: int, colour: bool) -> str:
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


def _library(report: Verdicts, width: int) -> str:
    rows = [_library_row(port) for port in report.ports]
    rows += [(each.name, each.result, "", each.reason) for each in report.extent.left_out or ()]
    rows.sort(key=lambda row: row[0].lower())
    return rows_text(("class", "result", "rule", "details"), rows, width)


def _library_row(port: PortVerdict) -> tuple[str, str, str, str]:
    name, rule = port.port.label, port.port.rule or ""
    kinds = SkipKind.NOT_MODELLED, SkipKind.OTHER_DEVICE
    reasons = [case.reason for case in port.cases if case.skip in kinds]
    if port.lacks_shards:
        reasons.append("no sharded case ran")
    if port.verdict is Verdict.NOT_JUDGED and reasons:
        return name, port.verdict.value, rule, str(reasons[0])
    if port.verdict in (Verdict.FAILS, Verdict.NOT_JUDGED) and port.findings:
        result = "fault" if port.verdict is Verdict.FAILS else port.verdict.value
        return name, result, rule, port.findings[0].problem.headline
    details = port.port.formula.reason if port.port.formula else phrase("", port.variants)
    return name, port.verdict.value, rule, details
