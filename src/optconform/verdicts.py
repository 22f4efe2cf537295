"""From the results of single cases to findings, and to the verdict on each optimizer."""

from __future__ import annotations

import collections
import enum
import itertools
from dataclasses import dataclass, field
from typing import Any, Iterable, NamedTuple, Sequence

from .errors import (
    FAULT,
    NO_EFFECT,
    NOT_JUDGED,
    NOT_RUN,
    QUANTIZED_STATE,
    Inconclusive,
)
from .results import CaseResult, LeftOut, Outcome, Problem
from .unreached import Block, unreached

# A case is evidence for the verdict itself, or for an option that the user gave.
ESSENTIAL, AGAINST, ARGUMENTS, RANKS = "essential", "--against", "--arg", "--ranks"
NEW, LOST = "new fault", "not judged"


class Verdict(enum.Enum):
    """Worst first."""

    FAILS = "does not conform"
    NOT_JUDGED = "not judged"
    # It keeps the laws, and was compared with no formula.
    CONSISTENT = "consistent"
    KNOWN = "conforms except for known failures"
    CONFORMS = "conforms"

    @property
    def exit_code(self) -> int:
        return {Verdict.FAILS: 1, Verdict.NOT_JUDGED: 2}.get(self, 0)


def missing_evidence(results: Sequence[CaseResult]) -> str | None:
    """Say what an optimizer without a fault still lacks for a verdict, if anything.

    The absence of failures is not enough. The plain float32 updates and resumes must have been
    judged in each mode that it offers, and each option of the user's must have a case that passed
    with it. Only the selected cases count, except for `--ranks`, which asks for its own.
    """
    # Under quantized state the formula is judged by a check of its own.
    has_formula = any(x.check == "packed_formula" and x.outcome is Outcome.PASSED for x in results)
    judged = [x for x in results if not x.skip or (has_formula and x.skip.label == QUANTIZED_STATE)]
    for result in (x for x in results if ESSENTIAL in x.evidence_for):
        if isinstance(result.skip, Inconclusive) and result not in judged:
            return f"{result.name} is needed for a verdict, and was not judged ({result.reason})"
    for option in (AGAINST, ARGUMENTS, RANKS):
        own = [result for result in results if option in result.evidence_for]
        is_asked = own or (option == RANKS and results[0].port.ranks)
        if is_asked and not any(option in x.evidence_for for x in judged):
            why = own[0].reason if own else "none on shards was selected, or its API has none"
            return f"no case ran that {option} asks for ({why})"
    return None if any(x.outcome is Outcome.PASSED for x in results) else "no case passed"


@dataclass(frozen=True)
class Finding:
    """One root cause.

    Attributes:
        level: "fault", "hazard", "known" for a declared failure, or "error" for one of the suite.
        cause: The known mistake that explains it, if one does.
        cases: The names of the cases that show it.
        clues: By how much the steps differ, and then what makes that vanish.
    """

    port: str
    level: str
    check: str
    headline: str
    detail: str
    cause: str | None
    cases: Sequence[str]
    # The case that speaks for all of them.
    lead: CaseResult = field(repr=False, compare=False)
    problem: Problem = field(repr=False, compare=False)
    # It is a hazard that the framework's own optimizers have too.
    is_as_stock: bool = field(repr=False, compare=False)

    @property
    def clues(self) -> Sequence[str]:
        return self.problem.clues


def findings_in(results: Sequence[CaseResult]) -> list[Finding]:
    """Group the cases that went wrong by their root cause. The worst and plainest come first.

    Cases share a finding if one known mistake explains them, or else if they have one trigger. The
    known failures go by their declared reason.
    """
    problems = [(result, result.problem) for result in results if result.problem]
    problems.sort(key=lambda x: (list(Outcome).index(x[0].outcome), x[1].is_follower))
    by_lead: dict[int, list[tuple[CaseResult, Problem]]] = collections.defaultdict(list)
    for i, each in enumerate(problems):
        leads = (k for k, xs in by_lead.items() if any(_share_a_cause(*x, *each) for x in xs))
        by_lead[next(leads, i)].append(each)
    # An error of less than 1% of a step can wait for the others.
    groups = sorted(
        by_lead.values(), key=lambda x: (list(Outcome).index(x[0][0].outcome), x[0][1].size < 0.01)
    )
    return list(map(_finding, groups))


def _share_a_cause(first: CaseResult, root: Problem, other: CaseResult, problem: Problem) -> bool:
    if first.outcome is not other.outcome and not problem.is_follower:
        return False
    if first.reason and other.reason:
        return first.reason == other.reason
    if root.deviation and problem.deviation and root.causes and problem.causes and not root.remedy:
        return not set(root.causes).isdisjoint(problem.causes)
    # A hazard has one remedy however it shows, and one error may read differently in each mode.
    is_one_error = None not in (root.traceback, problem.traceback) and (
        root.detail == problem.detail
        or (
            (first.check, first.path, first.dtype) == (other.check, other.path, other.dtype)
            and first.mode != other.mode
        )
    )
    if is_one_error or (root.remedy and root.headline == problem.headline):
        return True
    return (root.trigger or root.headline) == (problem.trigger or problem.headline)


def _finding(group: Sequence[tuple[CaseResult, Problem]]) -> Finding:
    """Make one finding of a group, with that cause of its first case which explains the most."""
    lead, problem = group[0]
    explained = collections.Counter(cause for _, other in group for cause in other.causes)
    return Finding(
        lead.port.name,
        lead.outcome.level,
        lead.check,
        problem.headline,
        problem.detail,
        max(problem.causes, key=explained.__getitem__, default=None),
        [result.name for result, _ in group],
        lead,
        problem,
        any(result.is_as_stock for result, _ in group),
    )


class PortVerdict:
    """The verdict on one optimizer, and all that a report says beside it."""

    def __init__(
        self, cases: Sequence[CaseResult], strict: bool, finished: bool, is_whole: bool = False
    ) -> None:
        self._is_whole = is_whole
        self.cases, self.port, self.findings = cases, cases[0].port, findings_in(cases)
        self.counts = counts = {
            outcome: sum(x.outcome is outcome for x in cases) for outcome in Outcome
        }
        # How many cases were skipped for each reason, the most first.
        self.skipped = dict(collections.Counter(str(x.skip) for x in cases if x.skip).most_common())
        self.inconclusive = sum(isinstance(case.skip, Inconclusive) for case in cases)
        # Where several modes have measured a figure, that of the first.
        self.figures = {name: x for case in reversed(cases) for name, x in case.figures.items()}
        # The arguments that changed no step at another value.
        self.idle_arguments = list(
            {x.skip.why: 0 for x in cases if x.skip and x.skip.label == NO_EFFECT}
        )
        self.missing = None if counts[Outcome.FAILED] else missing_evidence(cases)
        if counts[Outcome.FAILED] or (strict and counts[Outcome.HAZARD]):
            self.verdict = Verdict.FAILS
        elif counts[Outcome.ERROR] or self.missing or self.port.lacks_formula or not finished:
            self.verdict = Verdict.NOT_JUDGED
        elif not (self.port.rule or self.port.against):
            self.verdict = Verdict.CONSISTENT
        else:
            self.verdict = Verdict.KNOWN if counts[Outcome.KNOWN_FAILURE] else Verdict.CONFORMS

    @property
    def affects_exit_code(self) -> bool:
        """A library's class without a rule fails nothing if all of its cases were skipped."""
        is_bystander = self.port.is_member and not (self.port.rule or self.port.against)
        return not is_bystander or self.port.lacks_formula or not all(x.skip for x in self.cases)

    @property
    def variants(self) -> dict[str, Any]:
        """Those that were identified. A fit to quantized steps that is not exact means nothing."""
        is_guess = any(case.ran_packed and case.variants_are_nearest for case in self.cases)
        found = {name: x for case in self.cases for name, x in case.variants.items()}
        return {
            name: found[name]
            for name in self.port.variant_defaults
            if name in found and not is_guess
        }

    @property
    def unreached(self) -> list[Block] | None:
        """The lines that no judged case ran, or None if those were not measured."""
        judged = [case for case in self.cases if case.lines and not case.skip]
        if not (judged and self._is_whole):
            return None
        has_formula = bool(self.port.rule or self.port.against)
        strict = (case.lines for case in judged if case.has_formula or not has_formula)
        entered, ran = ((case.lines for case in cases) for cases in (self.cases, judged))
        return unreached(self.port.source, entered, ran, strict)

    @property
    def declinable(self) -> Sequence[str]:
        """The fewest words of a failed plain update that leave no failure if they are declined."""
        failed = [case for case in self.cases if case.outcome is Outcome.FAILED]
        passed = [case for case in self.cases if case.outcome is Outcome.PASSED]
        words = dict.fromkeys(word for case in failed if case.is_basic for word in case.axes)
        # Without float32 no formula is judged, and a small error shows in no narrower dtype.
        words.pop("float32", None)

        def left(cases: Sequence[CaseResult], declined: Sequence[str]) -> int:
            return sum(set(declined).isdisjoint(case.axes) for case in cases)

        for count in (1, 2, 3):
            ways = [way for way in itertools.combinations(words, count) if not left(failed, way)]
            # Of two that leave as much, the later word is the narrower, as in "session-ref".
            best = max(reversed(ways), key=lambda way: left(passed, way), default=None)
            # Declining most of what works would be no help.
            if best and 2 * left(passed, best) > len(passed):
                return best
        return ()


@dataclass(frozen=True)
class Extent:
    """How much of the suite a run was asked for, and whether it got through that."""

    all_cases: int
    finished: bool = True
    # The options of pytest that chose among the cases.
    chosen_by: Sequence[str] = ()
    # The optimizers that cannot be judged, and a row for each other one in case none of it runs.
    left_out: Sequence[LeftOut] = ()
    # Whether `all_cases` are only those of the quick plan.
    quick: bool = False


class Change(NamedTuple):
    """One difference from a baseline. Only the kinds `NEW` and `LOST` fail a run."""

    kind: str
    # The optimizer or the package.
    name: str
    text: str


@dataclass(frozen=True)
class Verdicts:
    """The verdict on a whole run."""

    ports: Sequence[PortVerdict]
    seed: int
    strict: bool
    extent: Extent
    # None without a baseline.
    changes: Sequence[Change] | None = None
    new_faults: Sequence[Finding] = ()

    @classmethod
    def of(cls, results: Iterable[CaseResult], seed: int, strict: bool, extent: Extent) -> Verdicts:
        """Gather results, in a way that does not depend on the order in which cases finished."""
        by_port = collections.defaultdict(list)
        for result in sorted(results, key=lambda result: result.order):
            by_port[result.port.name].append(result)
        is_whole = extent.finished and sum(map(len, by_port.values())) == extent.all_cases
        ports = [PortVerdict(own, strict, extent.finished, is_whole) for own in by_port.values()]
        return cls(ports, seed, strict, extent)

    @property
    def verdict(self) -> Verdict:
        verdicts = [port.verdict for port in self.ports if port.affects_exit_code]
        weighty = {FAULT: Verdict.FAILS, NOT_JUDGED: Verdict.NOT_JUDGED}
        verdicts += [weighty[x.result] for x in self.left_out if x.result in weighty]
        return min(verdicts, key=list(Verdict).index, default=Verdict.NOT_JUDGED)

    @property
    def exit_code(self) -> int:
        """That of the verdict. With a baseline, only what has changed counts."""
        if self.changes is None:
            return self.verdict.exit_code
        kinds = {change.kind for change in self.changes}
        has_passed = any(port.counts[Outcome.PASSED] or port.findings for port in self.ports)
        return (
            1 if NEW in kinds else 2 * (LOST in kinds or not (self.extent.finished and has_passed))
        )

    @property
    def faults(self) -> Sequence[Finding]:
        """The findings that fail the run."""
        levels = {"fault", "error", *(["hazard"] if self.strict else [])}
        every = [x for port in self.ports for x in port.findings if x.level in levels]
        return every if self.changes is None else self.new_faults

    @property
    def left_out(self) -> list[LeftOut]:
        """The optimizers on which no case ran."""
        ran = {port.port.name for port in self.ports}
        return [x for x in self.extent.left_out if x.result != NOT_RUN or x.name not in ran]

    @property
    def cases(self) -> int:
        return sum(len(port.cases) for port in self.ports)

    @property
    def is_of_a_library(self) -> bool:
        return not self.ports or any(x.port.is_member for x in self.ports)

    @property
    def skipped(self) -> dict[str, int]:
        """How many cases were skipped for each reason, the most first."""
        counters = (collections.Counter(port.skipped) for port in self.ports)
        return dict(sum(counters, collections.Counter()).most_common())

    @property
    def script(self) -> str | None:
        """The script of the first finding that has one."""
        scripts = (finding.problem.script for port in self.ports for finding in port.findings)
        return next(filter(None, scripts), None)

    @property
    def environment(self) -> dict[str, str]:
        return {name: v for port in self.ports for name, v in port.port.versions.items()}
