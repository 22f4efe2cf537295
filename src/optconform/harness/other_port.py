"""Hold the port that stands in for a formula to the laws."""

from __future__ import annotations

from ..analysis.errors import NotRun, SkipKind
from ..analysis.results import Outcome
from ..ports.port import Port
from .case import Case
from .declaration import all_checks
from .expansion import plans_of
from .judge import judge


def laws_for(port: Port) -> list[str]:
    laws = [check for check in all_checks() if check.basis.is_law and not check.hazard]
    return [x.name for x in laws if port.against and any(plans_of(x, port.against))]


def assert_keeps(case: Case, law: str) -> None:
    other = case.port.against
    assert other
    (check,) = [check for check in all_checks() if check.name == law]
    plans = [x for x in plans_of(check, other, case.plan.seed) if x.mode is other.api.usual_mode]
    results = list(map(judge, plans))
    for problem in (x.problem for x in results if x.problem and x.outcome is Outcome.FAILED):
        headline = f"{other.label} itself breaks a law: {problem.headline}"
        remedy = f"mend {other.label}, and see it with: optconform check {other.target} --rule none"
        return case.note_hazard(problem.detail, headline, remedy)
    if not any(result.outcome in (Outcome.PASSED, Outcome.HAZARD) for result in results):
        raise NotRun(SkipKind.SUITE, f"hold {other.label} to every law")
