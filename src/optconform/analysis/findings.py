"""Group the cases that went wrong by their root cause."""

from __future__ import annotations

import collections
import math
import re
from dataclasses import dataclass, field
from typing import Callable, Iterator, NamedTuple, Sequence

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
    # It is a hazard that the framework's own optimizers have too.
    is_as_stock: bool = field(repr=False, compare=False)

    @classmethod
    def of(cls, lead: CaseResult, cause: str | None, results: Sequence[CaseResult]) -> Finding:
        said = lead.outcome.level, lead.check, _problem(lead).headline, _problem(lead).detail
        names, is_as_stock = [x.name for x in results], any(x.is_as_stock for x in results)
        return cls(lead.port.name, *said, cause, names, lead, is_as_stock)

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
        groups = list(_grouped([result for result in results if result.outcome is outcome]))
        if outcome is Outcome.FAILED:
            groups = sorted(_joined(groups, results), key=lambda group: -_magnitude(group.lead))
        found += [Finding.of(*group) for group in groups]
    return found


class _Group(NamedTuple):
    lead: CaseResult
    cause: str | None
    results: list[CaseResult]


def _problem(result: CaseResult) -> Problem:
    assert result.problem
    return result.problem


def _magnitude(result: CaseResult) -> int:
    """0 for an error of a hundredth of a step or more, and one less for each hundredth of that."""
    deviation = _problem(result).deviation
    return math.ceil(math.log(max(deviation.size, 1e-30), 100)) if deviation else 0


def _grouped(results: list[CaseResult]) -> Iterator[_Group]:
    """The earliest case takes along all that its cause explains."""
    while results:
        first = results[0]
        explained = collections.Counter(c for r in results for c in set(_problem(r).causes))
        cause = max(_problem(first).causes, key=explained.__getitem__, default=None)
        group = list(filter(_shares_root_with(first, cause, results), results))
        taken = set(map(id, group))
        results = [result for result in results if id(result) not in taken]
        yield _Group(
            max(group, key=_magnitude) if first.outcome is Outcome.FAILED else first, cause, group
        )


def _joined(groups: list[_Group], every: Sequence[CaseResult]) -> list[_Group]:
    """A group that has no explanation of its own goes with another that accounts for it."""
    for group in list(groups):
        problem, others = _problem(group.results[0]), [x for x in groups if x is not group]
        roots = (x for x in others if _accounts_for(x.results, group.results[0], every))
        root = None if group.cause or problem.trigger else next(roots, None)
        if root:
            root.results.extend(group.results)
            groups = others
    return groups


def _accounts_for(
    root: Sequence[CaseResult], follower: CaseResult, every: Sequence[CaseResult]
) -> bool:
    """A check that it builds on fails alike, or the same is said of the same conditions."""
    problem = _problem(follower)
    run_alike = {result.check for result in every if result.mode == follower.mode}
    for result in (x for x in root if _problem(x).raised == problem.raised):
        is_alike = result.mode == follower.mode or result.check not in run_alike
        if is_alike and result.check in follower.foundations and result.path is follower.path:
            return True
        is_said_alike = problem.deviation and _problem(result).headline == problem.headline
        if is_said_alike and _place(result) == _place(follower):
            return True
    return False


def _place(result: CaseResult) -> tuple[object, ...]:
    return result.path, result.dtype, result.mode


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
    places = {_place(r) for r in own if r.is_basic}
    followers = [
        r
        for r in unexplained
        if _magnitude(r) <= largest + (largest < -1)
        and (first.variants_are_nearest or _place(r) in places)
    ]
    members = set(map(id, own + followers))
    return lambda other: id(other) in members


def _but_mode(result: CaseResult) -> tuple[object, ...]:
    return result.check, result.own_axes, result.path, result.dtype


def _gist(exception: str) -> str:
    """Messages about one fault differ in shapes, names and dtypes."""
    return re.sub(r"\d+|'[^']*'|half|double|b?float", "", exception.lower())[:60]
