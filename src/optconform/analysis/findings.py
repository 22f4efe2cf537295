"""Group the cases that went wrong by their root cause."""

from __future__ import annotations

import collections
import math
import re
from dataclasses import dataclass, field
from typing import Callable, Iterator, Sequence

from .results import CaseResult, Outcome, Problem


@dataclass(frozen=True)
class Finding:
    """One root cause.

    Attributes:
        level: "fault", "hazard", "known" for a declared failure, or "error" for one of the suite.
        cause: The known mistake that explains it, if one does.
        cases: The names of the cases that show it.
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

    @classmethod
    def of(cls, lead: CaseResult, cause: str | None, results: Sequence[CaseResult]) -> Finding:
        said = lead.outcome.level, lead.check, _problem(lead).headline, _problem(lead).detail
        return cls(lead.port.name, *said, cause, [result.name for result in results], lead)

    @property
    def checks(self) -> list[str]:
        return list(dict.fromkeys(name.partition("[")[0] for name in self.cases))

    @property
    def problem(self) -> Problem:
        return _problem(self.lead)


def findings_in(results: Sequence[CaseResult]) -> list[Finding]:
    """Faults come first, and among them the largest errors."""
    found: list[Finding] = []
    for outcome in (Outcome.FAILED, Outcome.ERROR, Outcome.KNOWN_FAILURE, Outcome.HAZARD):
        findings = _grouped([result for result in results if result.outcome is outcome])
        faults = outcome is Outcome.FAILED
        found += sorted(findings, key=lambda f: -_magnitude(f.lead)) if faults else findings
    return found


def _problem(result: CaseResult) -> Problem:
    assert result.problem
    return result.problem


def _magnitude(result: CaseResult) -> int:
    """0 for an error of a hundredth of a step or more, and one less for each hundredth of that."""
    deviation = _problem(result).deviation
    return math.ceil(math.log(max(deviation.size, 1e-30), 100)) if deviation else 0


def _grouped(results: list[CaseResult]) -> Iterator[Finding]:
    """The earliest case takes along all that its cause explains."""
    while results:
        first = results[0]
        explained = collections.Counter(c for r in results for c in set(_problem(r).causes))
        cause = max(_problem(first).causes, key=explained.__getitem__, default=None)
        group = list(filter(_shares_root_with(first, cause, results), results))
        taken = set(map(id, group))
        results = [result for result in results if id(result) not in taken]
        yield Finding.of(
            max(group, key=_magnitude) if first.outcome is Outcome.FAILED else first, cause, group
        )


def _shares_root_with(
    first: CaseResult, cause: str | None, results: Sequence[CaseResult]
) -> Callable[[CaseResult], bool]:
    problem = _problem(first)
    if first.outcome is Outcome.KNOWN_FAILURE:
        return lambda other: other.reason == first.reason
    if first.outcome is Outcome.HAZARD:
        return lambda other: _problem(other).headline == problem.headline
    if problem.trigger and not (cause and problem.deviation):
        return lambda other: _problem(other).trigger == problem.trigger
    if cause:
        return lambda other: cause in _problem(other).causes
    if problem.raised:
        # One fault raises differently in each mode, so the first one's twins speak for it too.
        twins = [r for r in results if _problem(r).raised and _but_mode(r) == _but_mode(first)]
        gists = {_gist(_problem(twin).detail) for twin in twins}
        return lambda other: _problem(other).raised and _gist(_problem(other).detail) in gists
    if problem.deviation:
        return _unexplained_like(first, results)
    return lambda other: _is_same_complaint(problem, _problem(other))


def _is_same_complaint(problem: Problem, other: Problem) -> bool:
    """Several checks watch for one side effect, each under a headline of its own."""
    is_worded_alike = not other.trigger and _gist(other.detail) == _gist(problem.detail)
    return not other.deviation and (other.headline == problem.headline or is_worded_alike)


def _unexplained_like(
    first: CaseResult, results: Sequence[CaseResult]
) -> Callable[[CaseResult], bool]:
    """A wrong plain update accounts for errors under the same conditions, if no larger."""
    unexplained = [r for r in results if _problem(r).deviation and not _problem(r).causes]
    unexplained = [r for r in unexplained if not _problem(r).trigger]
    own = [r for r in unexplained if r.check == first.check or (r.is_basic and first.is_basic)]
    own = [r for r in own if abs(_magnitude(r) - _magnitude(first)) <= 1]
    largest = max(map(_magnitude, own))
    places = {(r.path, r.dtype, r.mode) for r in own if r.is_basic}
    followers = [
        r
        for r in unexplained
        if _magnitude(r) <= largest + (largest < -1)
        and (first.variants_are_nearest or (r.path, r.dtype, r.mode) in places)
    ]
    members = set(map(id, own + followers))
    return lambda other: id(other) in members


def _but_mode(result: CaseResult) -> tuple[object, ...]:
    return result.check, result.own_axes, result.path, result.dtype


def _gist(exception: str) -> str:
    """Messages about one fault differ in shapes, names and dtypes."""
    return re.sub(r"\d+|'[^']*'|half|double|b?float", "", exception.lower())[:60]
