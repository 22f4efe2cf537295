"""From the results of single cases to the verdict on each port, and on the run."""

from __future__ import annotations

import collections
import enum
import itertools
from dataclasses import dataclass
from typing import Any, Iterable, Mapping, Sequence

from .errors import SkipKind
from .findings import Finding, findings_in
from .results import FAULT, NOT_JUDGED, CaseResult, LeftOut, Outcome, PortSummary
from .trial import Path


class Verdict(enum.Enum):
    """Worst first."""

    FAILS = "does not conform"
    NOT_JUDGED = "not judged"
    # It keeps the laws, and was held to no formula.
    CONSISTENT = "consistent"
    KNOWN = "conforms except for known failures"
    CONFORMS = "conforms"

    @property
    def exit_code(self) -> int:
        return {Verdict.FAILS: 1, Verdict.NOT_JUDGED: 2}.get(self, 0)


@dataclass(frozen=True)
class PortVerdict:
    port: PortSummary
    verdict: Verdict
    variants: Mapping[str, Any]
    counts: Mapping[Outcome, int]
    findings: Sequence[Finding]
    # How many cases were skipped for each reason, the most first.
    skipped: Mapping[str, int]
    cases: Sequence[CaseResult]
    # The paths, modes or dtypes that hold every failure, and that the port could decline.
    declinable: Sequence[str]

    @property
    def has_a_say(self) -> bool:
        """A library's class without a rule fails nothing if all of its cases were skipped."""
        is_bystander = self.port.is_member and not (self.port.rule or self.port.against)
        has_run = self.counts[Outcome.SKIPPED] < len(self.cases)
        return not is_bystander or has_run or self.port.lacks_formula

    @property
    def lacks_shards(self) -> bool:
        """Whether ranks were asked for, and no sharded case ran."""
        return _lacks_shards(self.cases)

    @property
    def figures(self) -> dict[str, float]:
        """Where several modes have measured one, that of the first."""
        return {name: x for case in reversed(self.cases) for name, x in case.figures.items()}

    @property
    def idle_arguments(self) -> list[str]:
        """Those that changed no step at another value."""
        reasons = (str(case.reason) for case in self.cases if case.skip is SkipKind.NO_EFFECT)
        return list(dict.fromkeys(reason.partition(": ")[2] for reason in reasons))


@dataclass(frozen=True)
class Extent:
    """How much of the suite a run was asked for, and whether it got through that."""

    all_cases: int
    finished: bool = True
    # The options of pytest that chose among the cases.
    chosen_by: Sequence[str] = ()
    # None unless a target names a whole library.
    left_out: Sequence[LeftOut] | None = None


@dataclass(frozen=True)
class Verdicts:
    ports: Sequence[PortVerdict]
    seed: int
    strict: bool
    extent: Extent

    @classmethod
    def of(cls, results: Iterable[CaseResult], seed: int, strict: bool, extent: Extent) -> Verdicts:
        """It does not depend on the order in which cases finished."""
        by_port = collections.defaultdict(list)
        for result in sorted(results, key=lambda result: result.order):
            by_port[result.port.name].append(result)
        ports = [_port_verdict(own, strict, extent.finished) for own in by_port.values()]
        return cls(ports, seed, strict, extent)

    @property
    def verdict(self) -> Verdict:
        verdicts = [port.verdict for port in self.ports if port.has_a_say]
        weighty = {FAULT: Verdict.FAILS, NOT_JUDGED: Verdict.NOT_JUDGED}
        verdicts += [weighty[x.result] for x in self.extent.left_out or () if x.result in weighty]
        return min(verdicts, key=list(Verdict).index, default=Verdict.NOT_JUDGED)

    @property
    def cases(self) -> int:
        return sum(len(port.cases) for port in self.ports)

    @property
    def is_of_a_library(self) -> bool:
        return self.extent.left_out is not None

    @property
    def complete(self) -> bool:
        return self.extent.finished and self.cases == self.extent.all_cases

    @property
    def skipped(self) -> dict[str, int]:
        """How many cases were skipped for each reason, the most first."""
        counters = (collections.Counter(port.skipped) for port in self.ports)
        return dict(sum(counters, collections.Counter()).most_common())

    @property
    def script(self) -> str | None:
        """That of the first finding that has one."""
        scripts = (finding.problem.script for port in self.ports for finding in port.findings)
        return next(filter(None, scripts), None)

    @property
    def environment(self) -> dict[str, str]:
        return {name: v for port in self.ports for name, v in port.port.versions.items()}


def _port_verdict(results: Sequence[CaseResult], strict: bool, finished: bool) -> PortVerdict:
    counts = {outcome: sum(r.outcome is outcome for r in results) for outcome in Outcome}
    port = results[0].port
    if counts[Outcome.FAILED] or (strict and counts[Outcome.HAZARD]):
        verdict = Verdict.FAILS
    elif (
        counts[Outcome.ERROR]
        or not (counts[Outcome.PASSED] and finished)
        or _lacks_formula(results)
        or _lacks_shards(results)
    ):
        verdict = Verdict.NOT_JUDGED
    elif not (port.rule or port.against):
        verdict = Verdict.CONSISTENT
    else:
        verdict = Verdict.KNOWN if counts[Outcome.KNOWN_FAILURE] else Verdict.CONFORMS
    found = {name: value for result in results for name, value in result.variants.items()}
    if any(result.ran_packed and result.variants_are_nearest for result in results):
        found = {}
    variants = {name: found[name] for name in port.variant_names if name in found}
    skipped = collections.Counter(str(result.reason) for result in results if result.skip)
    return PortVerdict(
        port,
        verdict,
        variants,
        counts,
        findings_in(results),
        dict(skipped.most_common()),
        results,
        _declinable(results),
    )


def _lacks_shards(results: Sequence[CaseResult]) -> bool:
    has_run = any(result.is_sharded and not result.skip for result in results)
    return bool(results[0].port.ranks) and not has_run


def _lacks_formula(results: Sequence[CaseResult]) -> bool:
    """Whether its user expects a verdict on the formula, and none can be given."""
    port = results[0].port
    if port.formula:
        return port.lacks_formula
    plain = [r for r in results if port.against and r.is_basic and r.path is Path.DENSE]
    is_blind = bool(plain) and all(result.skip for result in plain)
    if any(result.is_basic and result.skip is SkipKind.PACKED for result in results):
        is_blind = not any(r.check == "packed_formula" and not r.skip for r in results)
    return is_blind or any(result.skip is SkipKind.NOT_MODELLED for result in results)


def _declinable(results: Sequence[CaseResult]) -> Sequence[str]:
    """The fewest words of a failed plain update that leave no failure when they are declined."""
    failed = [result for result in results if result.outcome is Outcome.FAILED]
    passed = [r for r in results if r.outcome is Outcome.PASSED]
    words = dict.fromkeys(word for result in failed if result.is_basic for word in result.axes)

    def left(cases: Sequence[CaseResult], declined: Sequence[str]) -> int:
        return sum(set(declined).isdisjoint(case.axes) for case in cases)

    for count in (1, 2, 3):
        ways = [way for way in itertools.combinations(words, count) if not left(failed, way)]
        best = max(ways, key=lambda way: left(passed, way), default=None)
        # Declining most of what works would be no help.
        if best and 2 * left(passed, best) > len(passed):
            return best
    return ()
