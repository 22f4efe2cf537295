"""Before a failure is put down to what its case was doing, see whether a plainer run fails too."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator, Mapping, NamedTuple

from optconform.reference.fields import with_values

from ..adapters.base import Setup, first_rate
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Mode, Role
from ..analysis.comparison import Mismatch
from ..analysis.errors import BlindCase, NotRun, Violation
from ..analysis.inputs import TWO_SHAPES
from ..analysis.results import Problem
from ..analysis.rules import is_elementwise
from ..analysis.trial import Path, Trial
from ..ports.probing import inputs_for
from .case import Case
from .declaration import BASIC_HEADLINES, FREE_RUNNING

# Repeating a longer trial costs more than a diagnosis is worth.
MOST_STEPS_TO_REPEAT = 50
# A control whose error is less than this share of the case's does not account for it.
_LEAST_SHARE = 0.01
_MIXED_UP = "a weight gets another's settings, as through a shared cache; alone it is right"


class _Control(NamedTuple):
    headline: str
    path: Path
    options: Mapping[str, Any]


def controlled(case: Case, mismatch: Mismatch, problem: Problem) -> Problem:
    """The problem under the headline of the plainest run that shows it."""
    assert problem.deviation
    least = _LEAST_SHARE * problem.deviation.size
    for control in _controls(case):
        key = control.headline, control.path, case.dtype, _ordinary_mode(case)
        if key not in case.port.known:
            inputs = inputs_for(case.port, case.dtype, control.path, "control")
            case.port.known[key] = _error_in(case, inputs.trial(**control.options))
        if (case.port.known[key] or 0) > least:
            # The basic checks gather their followers by themselves.
            is_basic = control.headline in BASIC_HEADLINES.values()
            trigger = None if is_basic else control.headline
            return replace(problem, headline=control.headline, trigger=trigger)
    if _is_staged(case) and (plain_error(case, mismatch.recording.trial) or 0) > least:
        headline = "plain steps on these inputs depart from the rule"
        return replace(problem, headline=headline, trigger=headline)
    return with_mixed_up_settings(case, mismatch, problem)


def with_mixed_up_settings(case: Case, mismatch: Mismatch, problem: Problem) -> Problem:
    """With this cause, if settings differ between steps or weights, and a lone weight is right."""
    trial = mismatch.recording.trial
    is_varied = (trial.changes or trial.settings.lr_multiplier) and len(trial.weights) > 1
    can_part = case.port.api.knows(case.mode, [Capability.MISSING_GRADIENTS])
    if problem.causes or not (is_varied and can_part and is_elementwise(trial.settings)):
        return problem
    plan = replace(case.plan, alone=mismatch.variable)
    with Case(plan) as lone, contextlib.suppress(PortError, Violation, NotRun, BlindCase):
        plan.check.function(lone, **plan.extras)
        return replace(problem, causes=[_MIXED_UP])
    return problem


def plain_error(case: Case, trial: Trial) -> float | None:
    """That of the same inputs at constant settings, with nothing around the steps."""
    if trial.earlier_steps or len(trial.steps) > MOST_STEPS_TO_REPEAT:
        return None
    settings = with_values(trial.settings, learning_rate=first_rate(trial), lr_multiplier=None)
    return _error_in(case, replace(trial, settings=settings, changes=(), late_starts={}))


def _controls(case: Case) -> Iterator[_Control]:
    """The plainest first."""
    for path, headline in BASIC_HEADLINES.items():
        yield _Control(headline, path, {"shapes": TWO_SHAPES})
        if path is case.path:
            break
    yield _Control(FREE_RUNNING, case.path, {"zeroed_share": 0})
    yield _Control("weights of one shape affect each other", case.path, {"shapes": [(8, 4)] * 2})


def _is_staged(case: Case) -> bool:
    """Whether the case is about what happens around its steps, and not about their inputs."""
    trial, setup = case.started[-1]
    plain = Setup(case.mode), Setup(case.mode, through={Capability.MUTABLE_GRADIENTS})
    return setup not in plain or bool(trial.settings.lr_multiplier)


def _ordinary_mode(case: Case) -> Mode:
    return case.mode if Role.ORDINARY in case.mode.roles else case.port.api.usual_mode


def _error_in(case: Case, trial: Trial) -> float | None:
    """As a share of a step: 0 within the bound, and None if the run does not tell."""
    with contextlib.suppress(PortError, Violation, NotRun, BlindCase):
        try:
            case.assert_within_bound(case.port.record(trial, Setup(_ordinary_mode(case))))
        except Mismatch as mismatch:
            deviation = Problem.of(mismatch, "", None).deviation
            return deviation.size if deviation else None
        return 0.0
    return None
