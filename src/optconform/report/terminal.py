"""Show a progress bar, and then each finding once, what did not run, and the verdicts."""

from __future__ import annotations

import collections
import contextlib
import io
import shutil
import textwrap
import time
from typing import IO, Callable, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from ..results import Outcome
from ..verdicts import Finding, Verdict, Verdicts
from . import (
    advice,
    basis,
    classes_in,
    closing_lines,
    exchanging,
    left_aside,
    packing,
    printable,
    tally,
    unreached_lists,
    unusual_variants,
    unverified,
    without_commands,
)

_STYLES = {
    Verdict.CONFORMS: "green",
    Verdict.CONSISTENT: "cyan",
    Verdict.KNOWN: "yellow",
    Verdict.FAILS: "bold red",
}
_HEADINGS = {
    Outcome.FAILED: ("FAULT", "bold red"),
    Outcome.ERROR: ("ERROR", "bold magenta"),
    Outcome.KNOWN_FAILURE: ("known failure", "yellow"),
    Outcome.HAZARD: ("hazard", "yellow"),
}
_MOST_REASONS, _MOST_BLOCKS = 5, 10


def render(
    report: Verdicts, width: int | None = None, colour: bool = False, in_full: bool = False
) -> str:
    """Return the report as text. Unless `in_full`, it keeps to what its reader must act on."""
    every = [finding for port in report.ports for finding in port.findings]
    # With a baseline, the table has the old faults.
    is_brief = report.changes is not None and not in_full
    findings = [
        finding
        for outcome in _HEADINGS
        for finding in (report.faults if is_brief else every)
        if finding.lead.outcome is outcome
    ]
    has_faults = any(finding.lead.outcome is Outcome.FAILED for finding in findings)
    # Under `strict` a hazard is what fails.
    hazards = [x for x in findings if x.level == "hazard" and not (in_full or report.strict)]
    brief = [x for x in hazards if x.is_as_stock or has_faults or report.is_of_a_library]
    blocks = [_finding(x, report.seed, colour, in_full) for x in findings if x not in brief]
    blocks += [
        "\n".join(_hazard_lines(brief, len(report.ports), colour)),
        _block([*_notes(report, in_full), *_untried(report, in_full), *left_aside(report)], width),
        _block(_unreached(report, in_full)),
        _block(_not_run(report, in_full)),
        rows_text(
            ("class", "result", "rule", "details"),
            (x[:4] for x in classes_in(report, in_full)),
            width,
        )
        if report.is_of_a_library
        else _table(report, width, colour, in_full),
        rows_text(("since the baseline", "in", "details"), report.changes, width)
        if report.changes
        else "",
    ]
    versions = printable(", ".join(f"{name} {x}" for name, x in report.environment.items()))
    hides_faults = is_brief and any(x.level == "fault" and x not in report.faults for x in every)
    hints = {
        "Fix the first fault, and run its `reproduce` command.": has_faults,
        "For the hazards in full, pass -v.": brief,
        "For the faults that the baseline has too, pass -v.": hides_faults,
    }
    steps = " ".join(filter(hints.get, hints))
    closing = [
        versions,
        _block([f"Next: {steps}"], width) if steps else "",
        *map(printable, closing_lines(report)),
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(filter(None, closing))]))


def _block(lines: Iterable[str], width: int | None = None) -> str:
    """Join lines. With a `width`, the long ones are wrapped between words."""
    wrapper = textwrap.TextWrapper(
        width or 0, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(x) if width else x for x in map(printable, lines))


def _label(outcome: Outcome, colour: bool) -> str:
    label, style = _HEADINGS[outcome]
    return Style.parse(style).render(label) if colour else label


def _finding(finding: Finding, seed: int, colour: bool, in_full: bool) -> str:
    lead, problem = finding.lead, finding.problem
    checks = list(dict.fromkeys(name.partition("[")[0] for name in finding.cases))
    others = f" and {len(checks) - 4} more" if len(checks) > 4 else ""
    count = len(finding.cases)
    seen = f"{count} case{'s' * (count > 1)} of {', '.join(checks[:4])}{others}; seed {seed}"
    rows = {
        problem.place or "what happened": problem.detail,
        "likely cause": finding.cause,
        "steps differ": problem.clues[:1] and problem.clues[0],
        **{f"clue {i}": clue for i, clue in enumerate(problem.clues[1:], 1)},
        "remedy": problem.remedy,
        "reason": lead.reason,
        "seen in": seen,
        "reproduce": lead.reproduce,
    }
    heading = f"{lead.port.name}: {problem.headline} ({', '.join(lead.axes)})"
    lines = [heading, *(f"  {name + ':':<14} {text}" for name, text in rows.items() if text)]
    frames = (problem.traceback or "").splitlines()
    is_shortened = not in_full and lead.outcome is not Outcome.ERROR
    lines += [f"  | {line}" for line in (_innermost(frames) if is_shortened else frames)]
    return f"{_label(lead.outcome, colour)}: {_block(lines)}"


def _innermost(traceback: list[str]) -> list[str]:
    starts = [i for i, line in enumerate(traceback) if line.startswith("  File ")]
    last = traceback[min(starts[-2:], default=0) :]
    return [line for line in last if line.strip(" ^~")]


def _hazard_lines(hazards: Sequence[Finding], all_ports: int, colour: bool) -> Iterator[str]:
    """Yield each hazard once. The optimizer's own come first, and get their remedy too."""
    alike = collections.defaultdict(list)
    for hazard in sorted(hazards, key=lambda hazard: hazard.is_as_stock):
        alike[hazard.headline, hazard.is_as_stock].append(hazard)
    for (headline, is_as_stock), found in alike.items():
        names = [hazard.port for hazard in found]
        who = ", ".join(names) if len(names) < 3 else f"{len(names)} of {all_ports} optimizers"
        more = ", as with stock Adam" if is_as_stock else ""
        yield f"{_label(Outcome.HAZARD, colour)}: {printable(f'{who}: {headline}{more}')}"
        if not is_as_stock:
            yield printable(f"  {'remedy:':<14} {found[0].problem.remedy}")


def _notes(report: Verdicts, in_full: bool) -> Iterator[str]:
    for port in report.ports:
        yield from (f"{port.port.name} {x}" for x in (packing(port), exchanging(port)) if x)
        if port.port.is_member and not (port.port.rule and in_full):
            continue
        if in_full and port.port.profile:
            yield f"{port.port.name} {'; '.join(port.port.profile)}"
        if port.port.arguments:
            yield f"{port.port.name} is built as {port.port.arguments}"
        if basis(port.port):
            yield f"{port.port.name} {basis(port.port)}"
        if port.declinable:
            yield f"{port.port.name}: {advice(port)}"


def _untried(report: Verdicts, in_full: bool) -> Iterator[str]:
    ports = collections.defaultdict(list)
    for port in (x for x in report.ports if in_full or not x.port.is_member):
        for what, names in [
            ("Constructor arguments never tried", port.port.untried),
            ("Arguments that the rule lacks, tried only by the laws", port.port.unmodelled),
            ("Arguments that changed no step", port.idle_arguments),
        ]:
            ports[what, ", ".join(names)].append(port.port.name)
    return (f"{what} in {', '.join(x)}: {names}" for (what, names), x in ports.items() if names)


def _unreached(report: Verdicts, in_full: bool) -> Iterator[str]:
    # Optimizers that share their code, as one class under two rules does, share a list.
    lists = collections.defaultdict(list)
    for port in (x for x in report.ports if in_full or len(report.ports) == 1):
        for title, blocks in unreached_lists(port):
            lists[title, tuple(blocks)].append(port.port.name)
    for (title, found), names in lists.items():
        shown = found if in_full or len(found) <= _MOST_BLOCKS + 1 else found[:_MOST_BLOCKS]
        yield f"{title} in {', '.join(names)}:"
        yield from (f"  {block.place:<24} {block.guard}" for block in shown)
        if len(shown) < len(found):
            yield f"  and {len(found) - len(shown)} more, which -v lists"
    if len(report.ports) > 1 and not (in_full or report.extent.quick or report.extent.chosen_by):
        yield "For the lines that never ran, pass -v."


def _not_run(report: Verdicts, in_full: bool) -> Iterator[str]:
    # A rare reason may be why there is no verdict.
    is_whole = in_full or (report.verdict is Verdict.NOT_JUDGED and not report.is_of_a_library)
    cases = [case for port in report.ports for case in port.cases]
    gaps, every = unverified(cases, is_whole), unverified(cases, True)
    shown = gaps if is_whole or len(gaps) <= _MOST_REASONS + 1 else gaps[:_MOST_REASONS]
    if every:
        yield "Skipped, and so not verified:"
    for reason, count in shown:
        yield f"{count:>6}  {reason if is_whole or len(reason) <= 92 else reason[:91] + '…'}"
    for rest, what in [
        (gaps[len(shown) :], "other reasons"),
        (every[len(gaps) :], "features that the optimizer or its framework does not have"),
    ]:
        if rest:
            yield f"{sum(count for _, count in rest):>6}  for {what}, which -v lists"


def _table(report: Verdicts, width: int | None, colour: bool, in_full: bool) -> str:
    table = plain_table("optimizer", "verdict", "pass", "fail", "hazard", "skip", "variant")
    for column in table.columns[2:6]:
        column.justify, column.no_wrap = "right", True
    for port in report.ports:
        table.add_row(
            Text(printable(port.port.name)),
            Text(port.verdict.value, _STYLES.get(port.verdict, "")),
            *map(str, tally(port)),
            Text(printable(unusual_variants(port, in_full))),
        )
    for each in report.left_out:
        table.add_row(*map(Text, map(printable, [each.name, each.result, *[""] * 4, each.reason])))
    return table_text(table, width, colour)


def plain_table(*headings: str) -> Table:
    columns = [Column(heading, overflow="fold") for heading in headings]
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )


def table_text(table: Table, width: int | None, colour: bool = False) -> str:
    text = io.StringIO()
    Console(
        file=text, width=width or shutil.get_terminal_size((130, 0)).columns, force_terminal=colour
    ).print(table)
    return "\n".join(without_commands(line.rstrip()) for line in text.getvalue().splitlines())


def rows_text(
    headings: Sequence[str], rows: Iterable[Sequence[str]], width: int | None = None
) -> str:
    """Return a table of plain text, in which only the last column wraps."""
    table = plain_table(*headings)
    for column in table.columns[:-1]:
        column.no_wrap = True
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table_text(table, width)


# Some CI services stop a job that prints nothing.
_SECONDS_BETWEEN_LINES = 60


@contextlib.contextmanager
def progress_bar(title: str, file: IO[str] | None = None) -> Iterator[Callable[..., None]]:
    """Yield a function that shows the share that is done, in a bar that leaves no trace.

    A terminal also gets any `news` above the bar. A log gets a line now and then instead.
    """
    console, told = Console(file=file, stderr=True), time.monotonic()
    bar = Progress(
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(title, total=1)

    def show(share: float, news: str = "") -> None:
        nonlocal told
        bar.update(task, completed=share)
        if console.is_interactive or console.is_jupyter:
            bar.start()
            if news:
                console.out(printable(news), style="red", highlight=False)
        elif time.monotonic() - told > _SECONDS_BETWEEN_LINES:
            told = time.monotonic()
            # Rounded down, since the last few cases can take minutes.
            console.out(f"{title}: {int(100 * share)}%", highlight=False)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
