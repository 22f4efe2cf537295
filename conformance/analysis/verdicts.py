"""From the results of single cases to the verdict on each port, and on the run."""

from __future__ import annotations

import collections
import enum
from dataclasses import dataclass
from typing import Any, Iterable, Mapping, Sequence

from .findings import Finding, findings_in
from .results import CaseResult, Outcome, PortSummary


class Verdict(enum.Enum):
    """Worst first."""

    FAILS = "does not conform"
    NOT_JUDGED = "not judged"
    KNOWN = "conforms except for known failures"
    CONFORMS = "conforms"

    @property
    def exit_code(self) -> int:
        return {Verdict.FAILS: 1, Verdict.NOT_JUDGED: 2}.get(self, 0)


@dataclass(frozen=True)
class PortReport:
    port: PortSummary
    verdict: Verdict
    variants: Mapping[str, Any]
    counts: Mapping[Outcome, int]
    findings: Sequence[Finding]
    # How many cases were skipped for each reason, the most first.
    skipped: Mapping[str, int]
    cases: Sequence[CaseResult]


@dataclass(frozen=True)
class Report:
    ports: Sequence[PortReport]
    seed: int
    strict: bool
    complete: bool

    @classmethod
    def of(cls, results: Iterable[CaseResult], seed: int, strict: bool, complete: bool) -> Report:
        """It does not depend on the order in which cases finished."""
        by_port = collections.defaultdict(list)
        for result in sorted(results, key=lambda result: result.order):
            by_port[result.port.name].append(result)
        ports = [_port_report(own, strict, complete) for own in by_port.values()]
        return cls(ports, seed, strict, complete)

    @property
    def verdict(self) -> Verdict:
        verdicts = [port.verdict for port in self.ports]
        return min(verdicts, key=list(Verdict).index, default=Verdict.NOT_JUDGED)

    @property
    def environment(self) -> dict[str, str]:
        return {name: v for port in self.ports for name, v in port.port.versions.items()}


def _port_report(results: Sequence[CaseResult], strict: bool, complete: bool) -> PortReport:
    counts = {outcome: sum(r.outcome is outcome for r in results) for outcome in Outcome}
    if counts[Outcome.FAILED] or (strict and counts[Outcome.HAZARD]):
        verdict = Verdict.FAILS
    elif counts[Outcome.ERROR] or not counts[Outcome.PASSED] or not complete:
        verdict = Verdict.NOT_JUDGED
    else:
        verdict = Verdict.KNOWN if counts[Outcome.KNOWN_FAILURE] else Verdict.CONFORMS
    port = results[0].port
    found = {name: value for result in results for name, value in result.variants.items()}
    variants = {name: found[name] for name in port.variant_names if name in found}
    skipped = collections.Counter(str(result.reason) for result in results if result.skip)
    findings = findings_in(results)
    return PortReport(
        port, verdict, variants, counts, findings, dict(skipped.most_common()), results
    )
