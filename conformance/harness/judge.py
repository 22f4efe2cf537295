"""Run one case to its result. This needs no pytest session."""

from __future__ import annotations

import traceback
import warnings
from dataclasses import replace

from ..adapters.calls import PortError
from ..analysis.errors import NotRun, SkipKind, Violation
from ..analysis.results import CaseResult, Outcome, Problem
from ..ports import blame
from ..ports.refusals import refusal
from .case import Case
from .script import reproducing_script


def judge(case: Case, with_script: bool = False) -> CaseResult:
    result, port = case.unfinished(), case.port
    try:
        result = result.ended(port.obstacle(case.conditions) or _run(case, with_script))
    except Exception as error:
        headline, frames = "the suite could not judge this case", traceback.format_exc()
        result = replace(result, problem=Problem(headline, blame.one_line(error), traceback=frames))
    known = case.conditions.reason_in(port.implementation.known_failures)
    if known and result.outcome in (Outcome.FAILED, Outcome.HAZARD):
        result = replace(result, outcome=Outcome.KNOWN_FAILURE, reason=known)
    elif known and result.outcome is Outcome.PASSED:
        detail = f"it is declared as a known failure ({known}); remove or narrow that entry"
        result = result.ended(Problem("a known failure passes", detail))
    return result.with_variants(port.variants, port.rule)


def _run(case: Case, with_script: bool) -> Problem | NotRun | None:
    check = case.check
    # Some inputs are meant to draw warnings, such as a missing gradient.
    with case, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            if check.hazard:
                _require_conformance(case)
            check.function(case, **case.extras)
        except NotRun as skip:
            return skip
        except (Violation, PortError) as error:
            ending = _ending(case, error)
            if with_script and isinstance(ending, Problem) and not ending.remedy:
                return replace(ending, script=reproducing_script(case, error))
            return ending
    return None


def _ending(case: Case, error: Violation | PortError) -> Problem | NotRun:
    check = case.check
    if isinstance(error, Violation):
        problem = Problem.of(error, check.headline, find_cause=not check.hazard)
        return replace(problem, remedy=check.hazard)
    refused = refusal(case.port, case.conditions, *case.started[-1])
    problem, remedy = blame.problem_of(error), check.hazard or check.hazard_if_raises
    return refused or (
        replace(problem, headline=check.headline, remedy=remedy) if remedy else problem
    )


def _require_conformance(case: Case) -> None:
    """A wrong formula would otherwise show again as every hazard."""
    try:
        case.assert_follows_reference(
            case.inputs.trial(
                **{name: getattr(case.port.rule, name) for name in case.conditions.hyperparameters}
            )
        )
    except (Violation, PortError) as error:
        refused = isinstance(error, PortError) and refusal(
            case.port, case.conditions, *case.started[-1]
        )
        raise refused or NotRun(
            SkipKind.OTHER_FAULT, "hazards are not judged where the plain update fails"
        ) from error
