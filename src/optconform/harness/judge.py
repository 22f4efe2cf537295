"""Run one case to its result. This needs no pytest session."""

from __future__ import annotations

import contextlib
import re
import traceback
import warnings
from dataclasses import replace

from ..adapters.calls import PortError
from ..adapters.capabilities import Role
from ..analysis.comparison import Mismatch
from ..analysis.errors import BlindCase, NotRun, SkipKind, TargetError, Violation
from ..analysis.results import CaseResult, Outcome, Problem
from ..analysis.sameness import Apart
from ..analysis.trial import is_missing
from ..ports import blame, unmodelled
from ..ports.probing import claim_of, error_in, runs_in
from ..ports.ranks import RankFailed
from ..ports.refusals import refusal, refusal_of_the_cpu
from . import controls, crossing
from .case import Case
from .declaration import Basis, all_checks
from .endings import Told
from .expansion import plans_of
from .plan import Plan
from .script import reproducing_script
from .side_by_side import side_by_side


def judge(plan: Plan, with_script: bool = False) -> CaseResult:
    result, port = plan.unfinished(), plan.port
    try:
        # Some inputs are meant to draw warnings, such as a missing gradient.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            obstacle = _obstacle(plan)
            result = result.ended(obstacle) if obstacle else _run(plan, result, with_script)
    except Exception as error:
        frames = None if isinstance(error, BlindCase) else traceback.format_exc()
        headline = "the suite could not judge this case"
        result = replace(result, problem=Problem(headline, blame.one_line(error), traceback=frames))
    known = plan.conditions.reason_in(port.implementation.known_failures)
    if known and result.outcome in (Outcome.FAILED, Outcome.HAZARD):
        result = replace(result, outcome=Outcome.KNOWN_FAILURE, reason=known)
    elif known and result.outcome is Outcome.PASSED:
        detail = f"it is declared as a known failure ({known}); remove or narrow that entry"
        result = result.ended(Problem("a known failure passes", detail))
    return result.with_variants(claim_of(port).variants) if port.rule_name else result


def _obstacle(plan: Plan) -> NotRun | None:
    obstacle = plan.conditions.obstacle or refusal_of_the_cpu(plan.port)
    reports_bfloat16 = plan.check.hazard or plan.check.hazard_if_raises
    if obstacle or plan.dtype != "bfloat16" or reports_bfloat16 or runs_in(plan.port, plan.dtype):
        return obstacle
    error = error_in(plan.port, plan.dtype)
    words = f" ({error})" if error else ""
    # Only the check `bfloat16` reports that, and it needs a formula.
    if Basis.FORMULA.serves(plan.port):
        return NotRun(SkipKind.OTHER_FAULT, f"the port does not run in bfloat16{words}")
    return NotRun(SkipKind.NOT_OFFERED, f"bfloat16{words}")


def _run(plan: Plan, result: CaseResult, with_script: bool) -> CaseResult:
    ending: Problem | NotRun | None
    with Case(plan) as case:
        try:
            plan.check.function(case, **plan.extras)
            ending = _as_told(case.hazard) if case.hazard else None
        except NotRun as skip:
            ending = skip
        except (Violation, PortError) as error:
            ending = _ending(case, error, with_script)
    is_checks_own = isinstance(ending, Problem) and ending.headline == plan.check.headline
    return replace(
        result.ended(ending),
        ran_packed=case.ran_packed,
        figures=case.figures,
        foundations=case.foundations,
        is_as_stock=is_checks_own and plan.check.name in plan.port.api.stock_hazards,
    )


def _as_told(told: Told) -> Problem:
    error = told.error
    if isinstance(error, RankFailed):
        problem = error.problem
    elif isinstance(error, PortError):
        problem = blame.problem_of(error)
    else:
        problem = Problem.of(error, "", None)
    return replace(problem, headline=told.headline, trigger=told.trigger, remedy=told.remedy)


def _ending(case: Case, error: Violation | PortError, with_script: bool) -> Problem | NotRun:
    if isinstance(error, RankFailed):
        return error.problem
    if isinstance(error, Told):
        if error.remedy or case.plan.is_on_ranks:
            return _as_told(error)
        skip = _unmodelled(case, error.error) or _excuse(case, error.error)
        if skip:
            return skip
        problem = _as_told(error)
        if isinstance(error.error, Mismatch):
            problem = controls.with_mixed_up_settings(case, error.error, problem)
        return _with_script(case, error.error, problem, with_script)
    refused = _refusal(case, error)
    raised = isinstance(error, PortError)
    remedy = case.plan.check.hazard or (case.plan.check.hazard_if_raises if raised else None)
    if refused or remedy:
        return refused or _unless_conforming(case) or _hazard(case, error, str(remedy))
    skip = _unmodelled(case, error) or _excuse(case, error)
    if skip:
        return skip
    problem = _fault(case, error)
    if case.plan.check.combinations and not case.plan.is_on_ranks:
        least = crossing.least_that_fails(case.plan, _is_known_to_fail)
        if least.own_axes:
            headline = f"{crossing.in_words(least)}: {problem.headline}"
            problem = replace(problem, headline=headline, trigger=crossing.trigger_of(least))
    return _with_script(case, error, problem, with_script)


def _with_script(case: Case, error: Exception, problem: Problem, is_wanted: bool) -> Problem:
    if not is_wanted:
        return problem
    script = reproducing_script(case, error, problem) if case.plan.has_rule else None
    return replace(problem, script=script or side_by_side(case, error, problem))


def _refusal(case: Case, error: Violation | PortError) -> Problem | NotRun | None:
    if not isinstance(error, PortError):
        return None
    refused = refusal(case.plan.conditions, *case.started[-1])
    return refused or (None if case.port.rule_name else _refusal_without_rule(case, error))


def _refusal_without_rule(case: Case, raised: PortError) -> NotRun | None:
    """Nothing says which weights, dtypes and settings it is meant for, unless another port does."""
    port, trial = case.port, case.started[-1][0]
    witness = port if case.plan.check.basis.is_law else port.against or port
    is_loaded = any(call.name == "restore" for call in case.journal)
    if witness is port and not is_loaded and blame.is_deliberate(raised):
        return NotRun(SkipKind.NOT_OFFERED, blame.one_line(raised.error))
    is_usual = trial.settings == port.settings and case.dtype == "float32"
    plain = replace(trial, steps=trial.steps[:1]) if is_usual and witness is port else trial
    if any(is_missing(gradient) for step in plain.steps for gradient in step) and witness is port:
        return None
    try:
        case.twins.plainly(witness, plain)
    except (PortError, NotRun) as error:
        if isinstance(error, NotRun):
            return error
        whose = f", by {witness.label}" * (witness is not port)
        return NotRun(SkipKind.NOT_OFFERED, blame.one_line(error.error) + whose)
    return None


def _excuse(case: Case, error: Violation | PortError) -> NotRun | None:
    """Without a rule no cause is known, so a failure is put down to a plainer check that fails."""
    if case.port.rule_name:
        return None
    if isinstance(error, PortError):
        refused = _refusal_without_rule(case, error)
        if refused:
            return refused
    known, modes = case.port.known, (case.mode, case.port.api.usual_mode)
    for check in all_checks():
        # By name, for `pytest conformance` imports the checks a second time, from the checkout.
        if check.name in case.foundations and check.name != case.plan.check.name:
            key = "fails", check, case.mode, case.plan.seed
            if key not in known:
                known[key] = False
                plans = (x for x in plans_of(check, case.port, case.plan.seed) if x.mode in modes)
                known[key] = any(judge(x).outcome is Outcome.FAILED for x in plans)
            if known[key]:
                return NotRun(SkipKind.OTHER_FAULT, f"{check.name} fails")
    return None


def _unmodelled(case: Case, error: Violation | PortError) -> NotRun | None:
    """A setting that leaves the plain steps alone, and breaks a resume, is still a fault."""
    given = list(case.port.offer.unmodelled)
    if not given or not case.started:
        return None
    trial = error.recording.trial if isinstance(error, Mismatch) else case.started[-1][0]
    if controls.plain_error(case, trial) == 0:
        return None

    def passes_without(names: list[str]) -> bool:
        try:
            return not _fails(replace(case.plan, port=unmodelled.without(case.port, names)))
        except TargetError:
            return False

    if not passes_without(given):
        return None
    names = [name for name in given if len(given) > 1 and passes_without([name])] or given
    return NotRun(SkipKind.NOT_MODELLED, unmodelled.in_words(case.port, names))


def _fault(case: Case, error: Violation | PortError) -> Problem:
    if isinstance(error, PortError):
        return blame.problem_of(error)
    if not isinstance(error, Mismatch):
        problem = Problem.of(error, case.plan.check.headline, None)
        if not isinstance(error, Apart):
            return problem
        headline, other = problem.headline, case.port.against
        if other:
            headline = re.sub(r"the rule\b", other.label, headline)
        if case.setting:
            headline = f"with {case.setting}: {headline}"
        return replace(problem, headline=headline, trigger=problem.headline)
    problem = Problem.of(error, case.plan.check.headline, claim_of(case.port).variants)
    if not problem.causes and _is_erratic(case):
        problem = replace(problem, causes=["equal runs give different results, as in a race"])
    return problem if case.ran_packed else controls.controlled(case, error, problem)


def _is_erratic(case: Case) -> bool:
    trial, setup = case.started[-1]
    if len(trial.steps) > controls.MOST_STEPS_TO_REPEAT or setup.optimizer:
        return False
    try:
        first, *others = (case.port.record(replace(trial, seed=k), setup) for k in range(3))
    except (PortError, Violation):
        return False
    return not all(map(first.is_like, others))


def _hazard(case: Case, error: Violation | PortError, remedy: str) -> Problem | NotRun:
    """It is a hazard only if the same case is sound in float32, under the ordinary bound."""
    mode = case.port.api.usual_mode if Role.XLA in case.mode.roles else case.mode
    control = replace(case.plan, dtype="float32", mode=mode, is_control=True)
    # A control that only repeats one of the check's own cases would find the hazard again.
    if (
        (case.was_careful or not _has_case_like(control))
        and not control.conditions.obstacle
        and _fails(control)
    ):
        return _hidden_by_fault()
    if isinstance(error, PortError):
        return replace(blame.problem_of(error), headline=case.plan.check.headline, remedy=remedy)
    return replace(Problem.of(error, case.plan.check.headline, None), remedy=remedy)


def _fails(plan: Plan) -> bool:
    with Case(plan) as case, contextlib.suppress(BlindCase, NotRun):
        try:
            plan.check.function(case, **plan.extras)
        except (Violation, PortError) as error:
            return not (isinstance(error, Told) and error.remedy) and not _refusal(case, error)
    return False


def _is_known_to_fail(plan: Plan) -> bool:
    """Many combinations come down to the same few plain ones."""
    known, key = plan.port.known, ("fails", plan.name, plan.seed)
    if key not in known:
        known[key] = _fails(plan)
    return bool(known[key])


def _has_case_like(control: Plan) -> bool:
    check = control.check
    return control.dtype in check.dtypes and control.mode in control.port.api.modes_for(check.modes)


def _unless_conforming(case: Case) -> NotRun | None:
    """A wrong formula would otherwise show again as every hazard."""
    usual = {
        name: getattr(case.port.settings, name) for name in case.plan.conditions.hyperparameters
    }
    try:
        if case.plan.check.hazard and case.plan.has_rule:
            case.assert_follows_reference(case.inputs.trial(**usual))
    except (Violation, PortError) as error:
        refused = _refusal(case, error)
        return refused if isinstance(refused, NotRun) else _hidden_by_fault()
    except NotRun as skip:
        return skip
    return None


def _hidden_by_fault() -> NotRun:
    return NotRun(SkipKind.OTHER_FAULT, "a hazard is judged only where the update is right")
