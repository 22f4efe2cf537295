"""Every setting has its effect, in every form that the API takes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterator

import numpy as np

from optconform.harness import (
    DISTINCT_MODES,
    FLOATS,
    MAIN_MODES,
    NO_EFFECT,
    WEIGHT_LISTS,
    Basis,
    Capability,
    Case,
    InverseTimeDecay,
    NotOffered,
    Path,
    Port,
    Setting,
    all_changed,
    check,
    each_other,
    hyperparameters_of,
    in_each_mode,
    other_numbers,
    other_values,
    schedules,
    with_values,
)

from .test_laws import differ


def _each_end(port: Port) -> Iterator[dict[str, Any]]:
    """Yield the least and greatest values that real recipes use, for each option too."""
    for options in [(), *([option] for option in port.offer.optional)]:
        specs = hyperparameters_of(port.having(options).settings)
        own = [
            name for name in specs if not options or name not in hyperparameters_of(port.settings)
        ]
        for setting in (Setting(name, value) for name in own for value in specs[name].ends):
            for path in (Path.DENSE, Path.SPARSE):
                yield from in_each_mode(port, options=options, setting=setting, path=path)


FALLING_RATE = InverseTimeDecay(0.5, 0.25)


def warming_up(step: Any) -> Any:
    """A learning rate that rises for three steps, and then falls."""
    return np.minimum((step + 1) / 8, 1.125 / (step + 1))


@check(
    "a hyperparameter has the wrong effect",
    modes=DISTINCT_MODES,
    settings=other_numbers,
    basis=Basis.STRONGEST,
    aliases={
        "arguments_have_an_effect": lambda plan: plan.is_usual_mode,
        "fast_paths": lambda plan: not plan.is_usual_mode,
    },
    quick=lambda plan: (
        plan.has_formula
        and plan.path is Path.DENSE
        and plan.setting in each_other(plan.port.settings)
    ),
)
def test_each_hyperparameter(case: Case) -> None:
    """Each argument is tried at other values.

    Without a rule, one that changes no step is listed.
    """
    shapes = [(6, 4)] if case.port.rule_name else WEIGHT_LISTS["small"][:4]
    steps, name = 12 if case.port.rule_name else case.steps(12), case.setting.field
    # Without memory, m + (g - m) loses a small g beside a large m, which is no fault.
    trial = case.inputs.trial(shapes, steps, steady=case.setting.value == 0)
    if case.plan.has_formula or not case.plan.is_usual_mode:
        case.assert_follows_reference(trial)
    if case.port.rule_name or not case.plan.is_usual_mode:
        return
    # A switch may do nothing at a learning rate of 1, or without momentum.
    needed = case.prerequisites
    if "learning_rate" not in (name, *case.port.not_shared):
        needed["learning_rate"] = other_values(case.port.settings, "learning_rate")[1]
    for others in ({}, needed):
        changed = with_values(trial.settings, **others)
        usual = with_values(changed, **{name: getattr(case.port.settings, name)})
        if others and case.plan.has_formula:
            case.assert_follows_reference(replace(trial, settings=changed))
        if differ(*(case.start(replace(trial, settings=x)) for x in (changed, usual))):
            return
    holders = getattr(case.port.builder.constructor, "match", {}).values()
    raise NotOffered(next((x.name for x in holders if name in x.settings), name), NO_EFFECT)


@check(
    "settings go wrong together",
    basis=Basis.OTHER_PORT,
    paths=[Path.DENSE],
    modes=DISTINCT_MODES,
    settings=lambda rule: [None, *(x for x in each_other(rule) if isinstance(x.value, bool))],
    depends_on=["each_hyperparameter"],
)
def test_settings_together(case: Case) -> None:
    """Every number that the two optimizers share is changed at once, alone and with each switch."""
    others = all_changed(case.port.settings, case.port.not_shared)
    case.assert_follows_reference(case.inputs.trial(steps=12, **others))


@check(
    "a setting that real recipes use goes wrong",
    combinations=_each_end,
    depends_on=["each_hyperparameter"],
)
def test_ends_of_the_range(case: Case) -> None:
    """Rates from 1e-10 to 32, decay rates up to 0.9999 and epsilons down to 1e-30 are obeyed."""
    value = case.setting.value if case.setting else 1
    # Weights grow fast at a large learning rate, and only tiny gradients feel a tiny epsilon.
    steps = case.few_steps + 4 if value > 1 else 24
    exponents = (-52, 2) if value < 1e-20 else (-5, 1.5)
    # A slot that starts above zero would drown it too.
    specs = hyperparameters_of(case.port.settings).items() if value < 1e-20 else ()
    slots = {
        name: min(x.probes)
        for name, x in specs
        if x.is_initial and name not in case.port.not_offered
    }
    case.assert_follows_reference(case.inputs.trial(steps=steps, exponents=exponents, **slots))


@check("a scheduled hyperparameter goes wrong", modes=MAIN_MODES, settings=schedules)
def test_scheduled_hyperparameters(case: Case) -> None:
    """A schedule, such as a sign decay, is read at the 0-based step, up to and past its end."""
    case.assert_follows_reference(case.inputs.trial([(6, 4)]))


@check(
    "a learning rate given as a tensor goes wrong",
    dtypes=FLOATS,
    modes=DISTINCT_MODES,
    needs=[Capability.RATE_AS_TENSOR],
)
def test_rate_as_tensor(case: Case) -> None:
    """A float32 tensor, on the CPU or the weights' device, is a learning rate for any dtype."""
    trial = case.inputs.trial(steps=12)
    # Fused kernels read a learning rate on their device through code of its own.
    for device in [None, Capability.DEVICE] if case.port.hardware.device else [None]:
        case.assert_follows_reference(trial, rate=Capability.RATE_AS_TENSOR, device=device)


@check(
    "a changing learning rate is not followed",
    modes=MAIN_MODES,
    in_full=True,
    form=[
        Capability.RATE_AS_VARIABLE,
        Capability.RATE_AS_CALLABLE,
        Capability.RATE_ASSIGNED,
        Capability.RATE_AS_SCHEDULE,
    ],
    # A traced step is where a learning rate gets frozen.
    quick=lambda plan: (
        plan.path is Path.DENSE and plan.extras["form"] is plan.port.api.changing_rate
    ),
)
def test_changing_rate(case: Case, form: Capability) -> None:
    """A learning rate that changes after the update was traced takes effect on the right step."""
    case.assert_follows_reference(case.inputs.trial(steps=8, learning_rate=warming_up), rate=form)


@check(
    "per-variable learning rates go wrong",
    modes=MAIN_MODES,
    needs=[Capability.MULTIPLIERS],
    depends_on=["rate_zero"],
)
def test_multipliers(case: Case) -> None:
    """The last key that is a case-sensitive prefix of a weight's name scales its learning rate."""
    multipliers = {"dense_1/bias": 8.0, "dense": 0.5, "dense_1": 2.0, "frozen": 0.0, "kernel": 4.0}
    names = ["dense_1/bias", "dense_10/kernel", "dense_2/kernel", "Dense_3/kernel", "frozen/kernel"]
    trial = case.inputs.trial([(4, 2)] * 5, 8, names=names, lr_multiplier=multipliers)
    case.assert_follows_reference(trial)


@check(
    "a multiplied learning rate does not follow its schedule",
    modes=MAIN_MODES,
    paths=[Path.DENSE],
    needs=[Capability.MULTIPLIERS, Capability.RATE_AS_SCHEDULE],
    depends_on=["rate_zero", "multipliers", "changing_rate"],
)
def test_multipliers_on_a_schedule(case: Case) -> None:
    """A multiplier scales each step's learning rate, not the first one."""
    trial = case.inputs.trial(
        [(4, 2)] * 2, 8, learning_rate=FALLING_RATE, lr_multiplier={"layer_0": 0.5}
    )
    case.assert_follows_reference(trial, rate=Capability.RATE_AS_SCHEDULE)


@check(
    "the argument decay is not followed",
    modes=MAIN_MODES,
    needs=[Capability.LEGACY],
    basis=Basis.RULE,
)
def test_legacy_decay(case: Case) -> None:
    """The legacy argument `decay` divides the learning rate by 1 + decay·step."""
    trial = case.inputs.trial(steps=8, learning_rate=FALLING_RATE)
    case.assert_follows_reference(
        trial, through={Capability.LEGACY}, legacy_arguments={"decay": FALLING_RATE.decay}
    )


@check(
    "the argument lr is not followed",
    paths=[Path.DENSE],
    needs=[Capability.LEGACY],
    basis=Basis.RULE,
)
def test_legacy_lr_alias(case: Case) -> None:
    """The legacy argument `lr` wins over `learning_rate`."""
    trial = case.inputs.trial(steps=7, learning_rate=0.25)
    case.assert_follows_reference(
        trial, through={Capability.LEGACY}, legacy_arguments={"learning_rate": 2.0, "lr": 0.25}
    )
