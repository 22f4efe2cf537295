"""The closing summary: each finding once, then what did not run, then the verdicts."""

from __future__ import annotations

import collections
from typing import Iterable, Iterator, Sequence

from rich.style import Style
from rich.text import Text

from ..analysis.errors import SkipKind
from ..analysis.findings import Finding
from ..analysis.results import Outcome
from ..analysis.verdicts import Verdict, Verdicts
from .library import classes_in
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
_MOST_REASONS = 5
_LONGEST_REASON = 120
_MOST_FRAMES = 2


def render(report: Verdicts, width: int, colour: bool = False, in_full: bool = False) -> str:
    """Unless it is `in_full`, it keeps to what its reader must act on."""
    findings = [
        finding
        for outcome in _HEADINGS
        for port in report.ports
        for finding in port.findings
        if finding.lead.outcome is outcome
    ]
    has_faults = any(finding.lead.outcome is Outcome.FAILED for finding in findings)
    # Under `strict` a hazard is what fails.
    hazards = [x for x in findings if x.level == "hazard" and not (in_full or report.strict)]
    brief = [x for x in hazards if x.is_as_stock or has_faults or report.is_of_a_library]
    blocks = [_finding(x, report.seed, colour, in_full) for x in findings if x not in brief]
    blocks += [
        "\n".join(_hazard_lines(brief, len(report.ports), colour)),
        _block([*_notes(report, in_full), *_untried(report, in_full), *left_aside(report)]),
        _block(_not_run(report, in_full)),
        _library(report, width) if report.is_of_a_library else _table(report, width, colour),
    ]
    versions = ", ".join(f"{name} {version}" for name, version in report.environment.items())
    notes = [f"seed {report.seed}", *["strict"] * report.strict]
    notes += ["the run did not finish"] * (not report.extent.finished)
    verdict = f"Verdict: {report.verdict.value}{extent(report)} ({', '.join(notes)})"
    closing = [versions, _next_step(has_faults, bool(brief)), verdict]
    return "\n\n".join(filter(None, [*blocks, _block(filter(None, closing))]))


def _block(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def _label(outcome: Outcome, colour: bool) -> str:
    label, style = _HEADINGS[outcome]
    return Style.parse(style).render(label) if colour else label


def _finding(finding: Finding, seed: int, colour: bool, in_full: bool) -> str:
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
    heading = f"{lead.port.name}: {problem.headline} ({', '.join(lead.axes)})"
    lines = [heading, *(f"  {name + ':':<14} {text}" for name, text in rows)]
    frames = (problem.traceback or "").splitlines()
    is_shortened = not in_full and lead.outcome is not Outcome.ERROR
    lines += [f"  | {line}" for line in (_innermost(frames) if is_shortened else frames)]
    return f"{_label(lead.outcome, colour)}: {_block(lines)}"


def _innermost(traceback: list[str]) -> list[str]:
    starts = [i for i, line in enumerate(traceback) if line.startswith("  File ")]
    last = traceback[min(starts[-_MOST_FRAMES:], default=0) :]
    return [line for line in last if line.strip(" ^~")]


def _hazard_lines(hazards: Sequence[Finding], all_ports: int, colour: bool) -> Iterator[str]:
    """Each headline once. The port's own hazards come first, and get their remedy too."""
    alike = collections.defaultdict(list)
    for hazard in sorted(hazards, key=lambda hazard: hazard.is_as_stock):
        alike[hazard.headline, hazard.is_as_stock].append(hazard)
    for (headline, is_as_stock), found in alike.items():
        names = [hazard.port for hazard in found]
        who = ", ".join(names) if len(names) < 3 else f"{len(names)} of {all_ports} ports"
        more = ", as with stock Adam" if is_as_stock else ""
        yield f"{_label(Outcome.HAZARD, colour)}: {printable(f'{who}: {headline}{more}')}"
        if not is_as_stock:
            yield printable(f"  {'remedy:':<14} {found[0].problem.remedy}")


def _next_step(has_faults: bool, is_shortened: bool) -> str:
    steps = []
    if has_faults:
        steps.append("Mend the first fault, and try it with its `reproduce` command.")
    if is_shortened:
        steps.append("For the hazards in full, pass -v.")
    return f"Next: {' '.join(steps)}" if steps else ""


def _notes(report: Verdicts, in_full: bool) -> Iterator[str]:
    for port in report.ports:
        if packing(port):
            yield f"{port.port.name} {packing(port)}"
        if port.port.is_member and not (port.port.rule and in_full):
            continue
        if port.port.arguments:
            yield f"{port.port.name} is built as {port.port.arguments}"
        if basis(port.port):
            yield f"{port.port.name} {basis(port.port)}"
        if port.declinable:
            yield f"{port.port.name}: {advice(port)}"


def _untried(report: Verdicts, in_full: bool) -> Iterator[str]:
    ports = collections.defaultdict(list)
    for port in report.ports:
        if in_full or not port.port.is_member:
            ports["Constructor arguments never tried", ", ".join(port.port.untried)].append(
                port.port.name
            )
            ports["Arguments that changed no step", ", ".join(port.idle_arguments)].append(
                port.port.name
            )
    for (what, arguments), names in ports.items():
        if arguments:
            yield f"{what} in {', '.join(names)}: {arguments}"


def _not_run(report: Verdicts, in_full: bool) -> Iterator[str]:
    skipped = [x for x in report.skipped.items() if not x[0].startswith(SkipKind.NO_EFFECT.value)]
    # A rare reason may be why there is no verdict.
    is_needed = report.verdict is Verdict.NOT_JUDGED and not report.is_of_a_library
    is_whole, is_short = in_full or is_needed, len(skipped) <= _MOST_REASONS + 1
    shown = skipped if is_whole or is_short else skipped[:_MOST_REASONS]
    if skipped:
        yield "Skipped, and so not verified:"
    for reason, count in shown:
        yield f"{count:>6}  {reason if is_whole else _shortened(reason)}"
    rest = sum(count for _, count in skipped[len(shown) :])
    if rest:
        yield f"{rest:>6}  for other reasons, which -v lists"


def _shortened(reason: str) -> str:
    return reason if len(reason) <= _LONGEST_REASON else f"{reason[: _LONGEST_REASON - 1]}…"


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
    rows = [(x.name, x.result, x.rule, x.details) for x in classes_in(report)]
    return rows_text(("class", "result", "rule", "details"), rows, width)
