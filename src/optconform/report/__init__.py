"""Show a verdict in a terminal, as JSON or as a page. This module has the text that they share."""

from __future__ import annotations

import collections
import itertools
import re
from typing import Any, Iterable, Mapping, NamedTuple

from ..errors import FAULT, NO_EFFECT, NO_RULE
from ..results import CaseResult, Outcome, PortSummary
from ..unreached import Block
from ..verdicts import LOST, NEW, RANKS, PortVerdict, Verdict, Verdicts

# For one case, and for several.
_COUNTED = {
    Outcome.FAILED: ("failed", "failed"),
    Outcome.ERROR: ("error", "errors"),
    Outcome.KNOWN_FAILURE: ("known failure", "known failures"),
    Outcome.HAZARD: ("hazard", "hazards"),
    Outcome.PASSED: ("passed", "passed"),
    Outcome.SKIPPED: ("skipped", "skipped"),
}
# CI services take these for the start of a command.
_COMMAND = re.compile(r"(?<!\S):(?=:)|#(?=#(vso)?\[)")
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape a text, so that it cannot move the cursor, or start a line or a CI command."""
    return without_commands(_CONTROLS.sub(lambda match: ascii(match.group())[1:-1], text))


def without_commands(line: str) -> str:
    return _COMMAND.sub(lambda match: f"\\x{ord(match[0]):x}", line)


def indented(text: str) -> str:
    """Escape and indent several lines, so that none can pass for a new message."""
    return "\n  ".join(map(printable, text.split("\n")))


def advice(port: PortVerdict) -> str:
    if not port.declinable:
        return ""
    options = " ".join(f"--unsupported {word}" for word in port.declinable)
    return (
        f"every failure is in the {' or '.join(port.declinable)} cases. "
        f"If the optimizer is not meant for those, decline them with {options}"
    )


def packing(port: PortVerdict) -> str:
    """Say how an optimizer quantizes its state, if it does. The sentence follows its name."""
    packed, figures = [case for case in port.cases if case.ran_packed], port.figures
    if not packed:
        return ""
    start = f" from {figures['packed_from']:,} elements on" if "packed_from" in figures else ""
    judged = ", ".join(dict.fromkeys(case.check for case in packed if not case.skip)) or "none"
    errors = [
        f"{100 * figures[name]:,.{int(figures[name] < 0.1)}f}% on {kind} gradients"
        for name, kind in [("error_equal", "equal"), ("error_spread", "spread")]
        if name in figures
    ]
    measured = f" It is off the exact rule by {' and by '.join(errors)}." if errors else ""
    return (
        f"quantizes its state{start}.{measured} The checks that judged quantized state: {judged}."
    )


def exchanging(port: PortVerdict) -> str:
    """Say how an optimizer distributes itself, if it does. The sentence follows its name."""
    return {
        0.0: "shares its steps out among the ranks. It needs gradients that are already reduced.",
        1.0: "reduces its gradients over the ranks by itself.",
    }.get(port.figures.get("reduces_gradients", -1), "")


def basis(summary: PortSummary) -> str:
    """Say what judged an optimizer if no rule did. The sentence follows its name."""
    if summary.against:
        return " ".join(
            [f"must keep the laws, and take the steps of {summary.against}.", *summary.pairing]
        )
    if not summary.formula:
        return (
            ""
            if summary.rule
            else "is checked against the laws alone. They cannot show a wrong formula."
        )
    reason = summary.formula.reason.rstrip(".")
    if summary.formula.result != NO_RULE:
        return f"is checked against the laws alone, because {reason}."
    nearest = f": {reason}" if reason else ""
    return (
        f"fits no rule{nearest}. It is checked against the laws alone. If that is all that "
        "you want, pass "
        "--rule none. To judge its formula, pass --against with a plain implementation, or --rule."
    )


def unreached_lists(port: PortVerdict) -> list[tuple[str, list[Block]]]:
    """Return the lines that nothing judged, and those that no formula did, each with a title."""
    titles = {False: "Lines that never ran", True: "Lines that only the laws judged"}
    by_kind = itertools.groupby(port.unreached or (), lambda block: block.only_laws)
    return [(titles[only_laws], list(blocks)) for only_laws, blocks in by_kind]


def phrase(rule: str, variants: Mapping[str, Any]) -> str:
    """Spell variants as `--variant` takes them, such as "RAdam, epsilon_style=hat, threshold=5"."""
    return ", ".join(filter(None, [rule, *(f"{name}={x}" for name, x in variants.items())]))


def unusual_variants(port: PortVerdict, in_full: bool = False) -> str:
    """Spell those that differ from the reference's default, or all of them `in_full`."""
    usual = {} if in_full else port.port.variant_defaults
    return phrase("", {name: x for name, x in port.variants.items() if x != usual.get(name)})


def tally(port: PortVerdict) -> tuple[int, int, int, int]:
    """Count the cases that passed, failed in any way, were hazards, and were skipped."""
    counts = port.counts
    failed = counts[Outcome.FAILED] + counts[Outcome.KNOWN_FAILURE] + counts[Outcome.ERROR]
    return counts[Outcome.PASSED], failed, counts[Outcome.HAZARD], counts[Outcome.SKIPPED]


class Row(NamedTuple):
    """One class of a library, for the terminal and for the page."""

    name: str
    result: str
    rule: str
    details: str
    # None for a class on which no case ran.
    port: PortVerdict | None = None


def classes_in(report: Verdicts, in_full: bool = False) -> list[Row]:
    rows = [
        Row(
            x.port.name.partition("/")[0],
            FAULT if x.verdict is Verdict.FAILS else x.verdict.value,
            x.port.rule or "",
            _details(x, in_full),
            x,
        )
        for x in report.ports
    ]
    rows += [Row(each.name, each.result, "", each.reason) for each in report.left_out]
    return sorted(rows, key=lambda row: row.name.lower())


def _details(port: PortVerdict, in_full: bool) -> str:
    if port.verdict in (Verdict.FAILS, Verdict.NOT_JUDGED) and (port.missing or port.findings):
        return port.missing or port.findings[0].headline
    return port.port.formula.reason if port.port.formula else unusual_variants(port, in_full)


def extent(report: Verdicts) -> str:
    """Return what follows a verdict that does not rest on the full plan, or on one CPU."""
    places = ["the quick plan"] if report.extent.quick else []
    places += [port.port.device for port in report.ports if port.port.device]
    places += [
        f"{x.port.ranks} ranks"
        for x in report.ports
        if any(RANKS in y.evidence_for and not y.skip for y in x.cases)
    ]
    return ",".join(f" on {place}" for place in dict.fromkeys(places))


def totals(report: Verdicts) -> str:
    """Count the cases by outcome, such as "12 failed, 11 passed (23 of 306 cases selected)"."""
    counts = {x: sum(port.counts[x] for port in report.ports) for x in Outcome}
    parts = [f"{count} {_COUNTED[x][count > 1]}" for x, count in counts.items() if count]
    doubts, of = sum(port.inconclusive for port in report.ports), report.extent.all_cases
    notes = (
        [f"{report.cases} of {of} cases {'selected' if report.extent.finished else 'ran'}"]
        if report.cases < of
        else []
    )
    notes += [f"seed {report.seed}", *(["strict"] if report.strict else [])]
    notes += [] if report.extent.finished else ["the run did not finish"]
    inconclusive = f", {doubts} of them inconclusive" if doubts else ""
    return f"{', '.join(parts) or 'no case ran'}{inconclusive} ({', '.join(notes)})"


def unverified(cases: Iterable[CaseResult], in_full: bool) -> list[tuple[str, int]]:
    """Count the skipped cases by reason. Those that could have been verified come first.

    The others are for features that the optimizer never claimed, and are listed only `in_full`.
    """
    skips = [x.skip for x in cases if x.skip and x.skip.label != NO_EFFECT]
    counts = collections.Counter((not x.leaves_a_gap, str(x)) for x in skips)
    ranked = sorted(counts, key=lambda x: (x[0], -counts[x]))
    return [(x[1], counts[x]) for x in ranked if in_full or not x[0]]


def closing_lines(report: Verdicts) -> list[str]:
    """Return the verdict, and with a baseline what decides the exit code in its place."""
    verdict = f"Verdict: {report.verdict.value}{extent(report)}: {totals(report)}"
    if report.changes is None:
        return [verdict]
    new, lost = (sum(x.kind == kind for x in report.changes) for kind in (NEW, LOST))
    parts = [
        f"{new or 'no'} new fault{'s' if new > 1 else ''}",
        f"{lost} not judged" if lost else "",
    ]
    outcome = ["passes", "fails", "not judged"][report.exit_code]
    return [verdict, f"Against the baseline: {outcome}, with {' and '.join(filter(None, parts))}"]


def left_aside(report: Verdicts) -> list[str]:
    """Return a line for each accelerator that a run did not reach, and for each missing verdict."""
    idle = dict.fromkeys(port.port.idle_device for port in report.ports)
    lines = [f"This machine's {x} was left out. To judge it, pass --device {x}." for x in idle if x]
    return lines + [
        f"{x.port.name} is not judged: {x.missing}."
        for x in report.ports
        if x.missing and x.affects_exit_code
    ]
