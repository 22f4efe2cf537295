"""Every setting has its effect, in every form that the API takes."""

from __future__ import annotations

from optconform.conformance.harness import settings
from optconform.conformance.harness.case import Case
from optconform.conformance.harness.matrix import (
    DISTINCT_MODES,
    EVERY_MODE,
    FLOATS,
    MAIN_MODES,
    check,
)
from optconform.conformance.harness.outcomes import NotRun
from optconform.conformance.harness.settings import Setting
from optconform.reference import InverseTimeDecay

FALLING_RATE = InverseTimeDecay(0.5, 0.25)


@check(
    "a hyperparameter has the wrong effect", modes=DISTINCT_MODES, setting=settings.other_numbers
)
def test_each_hyperparameter(case: Case, setting: Setting) -> None:
    """Each hyperparameter is tried at other values, zero among them, one at a time."""
    # Without memory, m + (g - m) loses a small g beside a large m, which is no fault.
    edge = setting.value == 0
    trial = case.inputs.trial([(6, 4)], 12, steady=edge, **setting.keywords)
    try:
        playback = case.start(trial)
    except ValueError as refusal:
        if edge:
            raise NotRun(f"not offered: {setting.field} = 0") from refusal
        raise
    case.assert_followed(playback.finish())


@check("a scheduled hyperparameter goes wrong", modes=MAIN_MODES, setting=settings.schedules)
def test_scheduled_hyperparameters(case: Case, setting: Setting) -> None:
    """A schedule, such as a sign decay, is read at the 0-based step, up to and past its end."""
    case.assert_follows_reference(case.inputs.trial([(6, 4)], **setting.keywords))


@check("a rate given as a tensor goes wrong", dtypes=FLOATS, modes=DISTINCT_MODES, needs=["tensor"])
def test_rate_as_tensor(case: Case) -> None:
    """A float32 tensor serves as the rate for weights of any dtype."""
    case.assert_follows_reference(case.inputs.trial(steps=12), rate="tensor")


@check(
    "a changing rate is not followed",
    modes=EVERY_MODE,
    form=["variable", "callable", "assigned", "schedule"],
)
def test_changing_rate(case: Case, form: str) -> None:
    """A rate that changes after the update was traced takes effect on the right step."""
    case.assert_follows_reference(case.inputs.trial(steps=8, learning_rate=FALLING_RATE), rate=form)


@check("per-variable rates go wrong", modes=MAIN_MODES, needs=["lr_multiplier"])
def test_multipliers(case: Case) -> None:
    """The last key that is a case-sensitive prefix of a variable's name scales its rate."""
    multipliers = {"dense_1/bias": 8.0, "dense": 0.5, "dense_1": 2.0, "frozen": 0.0, "kernel": 4.0}
    names = ["dense_1/bias", "dense_10/kernel", "dense_2/kernel", "Dense_3/kernel", "frozen/kernel"]
    trial = case.inputs.trial([(4, 2)] * 5, 8, names=names, lr_multiplier=multipliers)
    case.assert_follows_reference(trial)


@check(
    "a multiplied rate does not follow its schedule",
    modes=MAIN_MODES,
    paths=["dense"],
    needs=["lr_multiplier", "schedule"],
)
def test_multipliers_on_a_schedule(case: Case) -> None:
    """A multiplier scales each step's rate, not the first one."""
    trial = case.inputs.trial(
        [(4, 2)] * 2, 8, learning_rate=FALLING_RATE, lr_multiplier={"layer_0": 0.5}
    )
    case.assert_follows_reference(trial, rate="schedule")


@check("the argument decay is not followed", modes=MAIN_MODES, needs=["legacy"])
def test_legacy_decay(case: Case) -> None:
    """Legacy Keras's `decay` divides the rate by 1 + decay·step."""
    trial = case.inputs.trial(steps=8, learning_rate=FALLING_RATE)
    case.assert_follows_reference(trial, remake=settings.with_arguments(decay=FALLING_RATE.decay))


@check("the argument lr is not followed", paths=["dense"], needs=["legacy"])
def test_legacy_lr_alias(case: Case) -> None:
    """Legacy Keras's `lr` wins over `learning_rate`."""
    trial = case.inputs.trial(steps=7, learning_rate=0.25)
    case.assert_follows_reference(trial, remake=settings.with_arguments(learning_rate=2.0, lr=0.25))
