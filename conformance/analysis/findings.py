"""Group the cases that went wrong by their root cause."""

from __future__ import annotations

import collections
import re
from dataclasses import dataclass
from typing import Iterator, Sequence

from .results import CaseResult, Outcome, Problem


@dataclass(frozen=True)
class Finding:
    """Cases with one root cause. The lead speaks for all of them."""

    lead: CaseResult
    cause: str | None
    cases: Sequence[CaseResult]

    @property
    def problem(self) -> Problem:
        return _problem(self.lead)


def findings_in(results: Sequence[CaseResult]) -> list[Finding]:
    outcomes = (Outcome.FAILED, Outcome.ERROR, Outcome.KNOWN_FAILURE, Outcome.HAZARD)
    return [
        finding
        for outcome in outcomes
        for finding in _grouped([result for result in results if result.outcome is outcome])
    ]


def _problem(result: CaseResult) -> Problem:
    assert result.problem
    return result.problem


def _grouped(results: list[CaseResult]) -> Iterator[Finding]:
    """The earliest case leads, and takes along all that agree."""
    while results:
        lead = results[0]
        explained = collections.Counter(c for r in results for c in set(_problem(r).causes))
        cause = max(_problem(lead).causes, key=explained.__getitem__, default=None)
        # One fault raises differently in each mode, so the lead's twins speak for it too.
        twins = [r for r in results if _problem(r).raised and _but_mode(r) == _but_mode(lead)]
        leads = twins if _problem(lead).raised else [lead]
        group = [r for r in results if any(_same_root(one, cause, r) for one in leads)]
        taken = set(map(id, group))
        results = [result for result in results if id(result) not in taken]
        yield Finding(lead, cause, group)


def _but_mode(result: CaseResult) -> tuple[object, ...]:
    return result.check, result.own_axes, result.path, result.dtype


def _same_root(lead: CaseResult, cause: str | None, other: CaseResult) -> bool:
    first, second = _problem(lead), _problem(other)
    if lead.outcome is Outcome.HAZARD:
        return lead.check == other.check
    if lead.outcome is Outcome.KNOWN_FAILURE:
        return lead.reason == other.reason
    if first.raised:
        return second.raised and _gist(first.detail) == _gist(second.detail)
    if not first.deviation or not second.deviation:
        return first.headline == second.headline and first.deviation is second.deviation
    if cause:
        return cause in second.causes or lead.variants_are_nearest or lead.check == other.check
    return not second.causes or lead.variants_are_nearest


def _gist(exception: str) -> str:
    """Messages about one fault differ in shapes, names and dtypes."""
    return re.sub(r"\d+|'[^']*'|half|double|b?float", "", exception)[:60]
