"""Run one planned case to its ending. This needs no pytest session."""

from __future__ import annotations

import contextlib
import functools
import pathlib
import tempfile
from dataclasses import replace
from typing import Any, Callable, Mapping, cast

import numpy as np

from ..adapters.base import Setup, device_name, parts_of_device
from ..adapters.calls import DEVICE_ERRORS, is_out_of_memory, quietly
from ..adapters.capabilities import Layout, Role
from ..errors import ABANDONED, Ending, Failure, Inconclusive, PortError, assert_all
from ..events import Event
from ..hyperparameters import Setting, prerequisites, representable_in
from ..numerics.sameness import require_moves
from ..port.fitting import inputs_for
from ..port.port import Hardware, Training
from ..port.probing import refusal, takes_dtype
from ..trial import Path, Recording, Trial
from .oracles import Baseline, ByOther, ByRule, oracles_for, plain_run
from .plan import Plan

NO_KERNEL = (
    "an op has no GPU kernel",
    "replace the op, or cast to a dtype that it has a GPU kernel for",
)


class Case(contextlib.ExitStack):
    """What a check is handed: inputs, a way to start the optimizer, and the oracles.

    Leaving it as a context closes the optimizers that it has started.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan, self.port, self.setting = plan, plan.port, cast(Setting, plan.setting)
        self.path, self.dtype, self.mode = plan.path, plan.dtype, plan.mode
        # A layout or an event should change no step, so cases that differ in those share inputs.
        extras = {n: x for n, x in plan.extras.items() if not isinstance(x, (Layout, Event))}
        self.seed = (
            f"{plan.seed} {plan.check.name} {' '.join(replace(plan, extras=extras).own_axes)}"
        )
        changes = {
            **self.settings_for(plan.dtype),
            **({plan.setting.field: plan.setting.value} if plan.setting else {}),
        }
        # The optimizer must take each weight that the one that it is compared with takes.
        self.inputs = inputs_for(
            plan.against or plan.port, plan.dtype, plan.path, self.seed, **changes
        )
        self.oracles = oracles_for(plan.port, plan.mode, plan.check.basis)
        # For what only a formula can tell, in a check whose basis is a rule.
        self.rule = ByRule(plan.port, plan.mode)
        self._journal: list[Any] = []

    def __exit__(self, kind: Any, error: Any, frames: Any) -> Any:
        if isinstance(error, Failure) and not error.runs:
            # Trainings that take each other's place share a recording.
            error.runs = list({id(x.recording): x.recording for x, _, _ in self._journal}.values())
        return super().__exit__(kind, error, frames)

    def settings_for(self, dtype: str) -> dict[str, Any]:
        """Return values for the defaults that a dtype cannot hold, where float32 judges it.

        The hazard checks try those defaults. One that the optimizer of `--against` lacks must stay,
        unless that also lacks the case's own setting, which only the laws can then judge.
        """
        port = self.port
        is_compared = not (port.rule_name or self.plan.check.basis.is_law)
        only_laws = self.setting and self.setting.field in port.not_shared
        kept = port.not_offered if only_laws else port.not_shared
        return representable_in(dtype, port.settings, kept) if is_compared else {}

    @property
    def prerequisites(self) -> dict[str, Any]:
        """Values for the other settings without which the case's own may do nothing."""
        if not self.setting or self.port.rule_name:
            return {}
        unusable = [*self.port.not_shared, *self.mode.breaks]
        return prerequisites(self.port.settings, self.setting.field, unusable)

    def steps(self, count: int) -> int:
        """Return this many steps, plus those that the optimizer waits before it moves."""
        return count + self.port.settings.quiet_steps

    def steps_for_dtype(self, count: int) -> int:
        """Return at least this many steps.

        In bfloat16, RAdam's early bounds are too loose for a short run.
        """
        return max(count, 4 * self.port.settings.quiet_steps) if self.dtype == "bfloat16" else count

    @property
    def few_steps(self) -> int:
        """The fewest steps in which each slot is used again, to see where a step lands."""
        return self.steps_for_dtype(self.steps(3))

    def start(self, trial: Trial, **options: Any) -> Training:
        """Build a new optimizer and variables. The `options` are those of `Setup`."""
        training = Training(self.port, trial, Setup(self.mode, **options), self._journal)
        return self.enter_context(training)

    def new_folder(self) -> pathlib.Path:
        """Return an empty folder for a checkpoint."""
        return pathlib.Path(self.enter_context(tempfile.TemporaryDirectory()))

    def assert_matches(self, *recordings: Recording, baseline: Baseline = plain_run) -> None:
        """Assert that each recording satisfies every oracle that can judge it."""
        assert_all(
            functools.partial(oracle.assert_matches, x, baseline)
            for x in recordings
            for oracle in self.oracles
        )

    def assert_follows_reference(self, trial: Trial, **options: Any) -> Training:
        """Run a whole trial, and assert that its steps are right."""
        training = self.start(trial, **options)
        self.assert_matches(training.finish())
        return training


@quietly()
def attempt(plan: Plan) -> tuple[Exception | None, Mapping[str, float]]:
    """Run a case. Return what ended it, or None for a pass, and the figures that it measured."""
    if plan.obstacle or DEVICE_ERRORS:
        return plan.obstacle or Inconclusive("an earlier case broke the device", ABANDONED), {}
    ending: Exception | None = None
    try:
        figures = _run(plan)
    except Exception as error:
        ending = Inconclusive("the device is out of memory") if is_out_of_memory(error) else error
        figures = getattr(error, "figures", None)
    # Whatever came after that error means nothing, and a probe may have caught it.
    for first in DEVICE_ERRORS[:1]:
        ending = first.labelled(f"{first.doing} left the device unusable")
    return ending, figures or {}


def _run(plan: Plan) -> Any:
    """Call the check. Its declaration says whether a failure is only a hazard."""
    check = plan.check
    with Case(plan) as case:
        try:
            return check.function(case, **plan.extras)
        except Failure as failure:
            remedy = check.hazard
            if isinstance(failure, PortError) and not failure.remedy:
                remedy = remedy or check.hazard_if_raises
                if failure.training:
                    _raise_if_no_fault(case, failure, failure.training)
            if remedy and not failure.remedy:
                failure.labelled(check.headline, remedy)
            raise


def _raise_if_no_fault(case: Case, error: PortError, training: Training) -> None:
    """Raise what an optimizer's exception stands for, if that is a refusal or a hazard."""
    missing = _ops_without_kernel(training)
    if missing:
        raise Failure(f"none is registered for {missing}").labelled(*NO_KERNEL) from error
    refused = refusal(case.plan.conditions, training, _may_refuse_inputs(case, training))
    if refused:
        # Few optimizers claim sparse gradients. Any other refusal may be a bug.
        vars(refused).update(leaves_a_gap=case.path is Path.DENSE)
        raise refused from error
    # In a case that the laws do not have, only the plain optimizer says what must work.
    if any(isinstance(x, ByOther) and x.raises_alike(training) for x in case.oracles):
        raise error.labelled(f"{error.headline}, as in the plain one", "fix both")


def _ops_without_kernel(training: Training) -> str:
    """Name the ops of an update on a GPU that its framework has no kernel for there."""
    port, kind = training.port, parts_of_device(device_name(training.setup) or "cpu")[0]
    for mode in port.api.modes_for([Role.DEFERRED])[:1] if kind == "gpu" else ():
        on_the_cpu, setup = replace(port, hardware=Hardware()), Setup(mode, as_for_gpu=True)
        with contextlib.suppress(Ending), Training(on_the_cpu, training.trial, setup) as audit:
            steps = min(len(training.recording.after) + 1, len(training.trial.steps))
            return ", ".join(audit.advance(steps).adapter.ops_without_gpu_kernel())
    return ""


def _may_refuse_inputs(case: Case, training: Training) -> bool:
    """Whether the first step may refuse the dtype and the settings, as when no oracle expects them.

    No API promises bfloat16. Not running in it at all is a hazard, which one check reports.
    """
    trial, own = training.trial, {i: x.settings for x in training.groups for i in x.variables}
    if any(own.values()):
        trial = replace(trial, changes=[[own.get(i, {}) for i in range(len(trial.weights))]])
    if case.dtype == "bfloat16" and not takes_dtype(case.port.having(()), case.dtype):
        return not (
            case.plan.check.hazard_if_raises and any(x.expects(trial) for x in case.oracles)
        )
    return not any(oracle.expects(trial) for oracle in case.oracles)


class LawViolated(Failure):
    """A law that is no comparison of steps is broken.

    `claim` is what should hold, as Python on the `recordings`' last weights `a` and `b`, for a
    script.
    """

    def __init__(self, complaint: str, claim: str, *recordings: Recording) -> None:
        super().__init__(complaint)
        self.claim, self.recordings = claim, recordings


def assert_finite(recording: Recording, when: str) -> None:
    """Assert that every weight stays finite."""
    step = recording.finite_steps
    for weight, x in zip(recording.trial.weights, [*recording.after, []][step]):
        if not np.isfinite(x).all():
            complaint = f"after step {step + 1}, {weight.name} holds {x[~np.isfinite(x)][0]}"
            violated = LawViolated(complaint, "all(np.isfinite(x).all() for x in a)", recording)
            raise violated.labelled(f"{when}, a weight does not stay finite")


def require_sound(recording: Recording) -> Recording:
    """Return a plain run that others can be compared with: it moves, and stays finite."""
    if recording.finite_steps < len(recording.after):
        raise Inconclusive("the run to compare with is not finite")
    require_moves(recording)
    return recording


def run_with(change: Callable[[Trial], Trial] = lambda trial: trial, **options: Any) -> Baseline:
    """Return a baseline that runs on changed inputs, or with these options of `Setup`."""
    return lambda port, mode, trial: port.record(change(trial), replace(Setup(mode), **options))
