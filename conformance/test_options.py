"""Options such as weight decay and `maximize`, and memory layouts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterator

import numpy as np

from optconform.harness import (
    MAIN_MODES,
    TWO_SHAPES,
    UNLISTED,
    Basis,
    Capability,
    Case,
    Failure,
    Group,
    Layout,
    Path,
    Port,
    Role,
    Training,
    assert_all,
    check,
    in_each_mode,
    is_missing,
    other_values,
    plain_and_each_option,
    plainest,
    require,
    run_with,
    with_values,
)

# Square, oblong, flat, and four axes for channels-last. The last is never given a gradient.
SHAPES = ((4, 4), (5, 3), (7,), (2, 3, 2, 2), (3, 2))


def assert_gradients_unchanged(training: Training) -> None:
    """Finish a training that was started through MUTABLE_GRADIENTS. Writing to one is a hazard."""
    changed = []
    for step, gradients in enumerate(training.trial.steps, 1):
        given: list[Any] = [getattr(g, "values", g) for g in gradients if not is_missing(g)]
        changed += (
            []
            if all(map(np.array_equal, given, training.advance().adapter.last_gradients()))
            else [step]
        )
    if changed:
        remedy = "work on a copy, for the caller may log, accumulate or reuse a gradient"
        raise Failure(f"step {changed[0]} changed a gradient in place").labelled(
            "a step writes to its gradients", remedy
        )


def assert_right_without_side_effects(case: Case, layout: Layout | None = None) -> None:
    # With the same weights whether a layout is given or not, the report can tell if it is to blame.
    has_layouts = "layout" in case.plan.extras and Capability.LAYOUTS in case.port.api.has
    trial = case.inputs.trial(
        SHAPES if has_layouts else SHAPES[1:3] + SHAPES[-1:], case.steps_for_dtype(14)
    )
    if case.port.api.knows(case.mode, [Capability.MISSING_GRADIENTS]):
        bystander = len(trial.weights) - 1
        trial = trial.with_gradients(lambda _, i, g: UNLISTED if i == bystander else g)
    watching = replace(case.plan.conditions, capabilities=(Capability.MUTABLE_GRADIENTS,))
    if Role.UNTRACED in case.mode.roles and watching.are_known:
        training = case.start(trial, layout=layout, through={Capability.MUTABLE_GRADIENTS})
        assert_all(
            [
                lambda: assert_gradients_unchanged(training),
                lambda: case.assert_matches(training.recording),
            ],
            needs_each=True,
        )
    else:
        case.assert_follows_reference(trial, layout=layout)


def _each_option(port: Port) -> Iterator[dict[str, Any]]:
    for option in port.offer.optional:
        for path in (Path.DENSE, Path.SPARSE) if option.takes_sparse else (Path.DENSE,):
            yield from in_each_mode(port, options=[option], path=path)


def _with_average(port: Port) -> list[dict[str, Any]]:
    options = [option for option in port.offer.optional if option.name == "use_ema"]
    sides = filter(None, [port, port.against])
    is_offered = (
        hasattr(port.having(options).settings, "use_ema") and "use_ema" not in port.not_shared
    )
    if not (is_offered and all(Capability.FINALIZE in side.api.has for side in sides)):
        return []
    return [{"mode": mode, "options": options} for mode in port.api.modes_for(MAIN_MODES)]


def _with_decay(port: Port) -> list[dict[str, Any]]:
    return [
        {"options": [option]} for option in port.offer.optional if option.name == "weight_decay"
    ]


@check("a step goes wrong", combinations=_each_option, quick=lambda plan: plan.path is Path.DENSE)
def test_each_option(case: Case) -> None:
    """Each option that the constructor offers has its effect, and no other."""
    assert_right_without_side_effects(case)


@check(
    "a step goes wrong",
    combinations=lambda port: [row for x in Layout for row in in_each_mode(port, layout=x)],
    layout=(),
    basis=Basis.LAW,
)
def test_layouts(case: Case, layout: Layout | None) -> None:
    """Weights and gradients may be transposed, sliced or channels-last, alike or not."""
    assert_right_without_side_effects(case, layout)


@check(
    "the average of the weights goes wrong",
    combinations=_with_average,
    keeps=["use_ema"],
    depends_on=["config_round_trip"],
    basis=Basis.STRONGEST,
    quick=plainest,
)
def test_weight_average(case: Case) -> None:
    """With `use_ema`, the weights become their average at intervals, and when finalized."""
    if not case.port.rule_name:
        trial, through = case.inputs.trial(steps=case.steps(9), use_ema=True), {Capability.FINALIZE}
        recording = case.start(trial, through=through).finish()
        return case.assert_matches(recording, baseline=run_with(through=through))
    oracle = replace(case.rule, choices=case.rule.choices_of("changes"))
    trial = case.inputs.trial(TWO_SHAPES, 9)
    every = {n: with_values(trial.settings, ema_overwrite_frequency=n) for n in (4, 9)}
    # Finalizing after the last step is the same as overwriting at that step.
    finalized = case.start(trial, through={Capability.FINALIZE}).finish()
    oracle.assert_matches(replace(finalized, trial=replace(trial, settings=every[9])))
    if "ema_overwrite_frequency" in case.port.builder.parameters:
        # A config that loses one of the three settings shows only here.
        for through in (set(), {Capability.CONFIG}):
            oracle.assert_matches(
                case.start(replace(trial, settings=every[4]), through=through).finish()
            )


@check(
    "weight decay ignores `lr_multiplier`",
    needs=[Capability.MULTIPLIERS],
    combinations=_with_decay,
    depends_on=["multipliers"],
)
def test_multipliers_with_decay(case: Case) -> None:
    """A multiplier scales the weight decay too, so a variable at 0 does not decay."""
    multipliers = {"layer_0": 0.0, "layer_1": 0.5}
    case.assert_follows_reference(
        case.inputs.trial([(3, 2)] * 3, case.few_steps, lr_multiplier=multipliers)
    )


@check(
    "the switch that decouples the decay goes wrong",
    combinations=lambda port: (
        in_each_mode(port, **next(iter(_with_decay(port)), {})) if port.offer.decay_switch else []
    ),
    keeps=["weight_decay"],
)
def test_decay_switch(case: Case) -> None:
    """A switch such as `decoupled_weight_decay` changes the convention, and is never L2 when on."""
    trial, switch = case.inputs.trial(steps=case.steps_for_dtype(14)), case.port.offer.decay_switch
    usual, is_on = vars(case.rule.rule_for(trial))["decay_style"], any(switch.values())
    require(is_on or usual != "l2", f"{', '.join(switch)}=True adds the decay to the gradient")
    styles = ["scaled", "unscaled"] if is_on else ["l2", "unscaled", "scaled"]
    recording = case.start(trial, arguments=switch).finish()
    # A decay that is added to the gradient cannot show whether it acts on a step that holds.
    others = [x for x in styles if x != usual]
    choices = [{"decay_style": x, "held_weights": y} for x in others for y in ("decay", "stay")]
    replace(case.rule, choices=choices).assert_matches(recording)


@check(
    "a group's own setting is not used",
    needs=[Capability.GROUPS],
    # A joint norm may be that of one group, or of all.
    combinations=lambda port: [
        x for x in plain_and_each_option(port) if "global_clipnorm" not in map(str, x["options"])
    ],
    depends_on=[
        "multipliers",
        "lr_multiplier",
        "rate_zero",
        "setting_in_a_group",
        "each_hyperparameter",
    ],
)
def test_settings_by_group(case: Case) -> None:
    """Each hyperparameter and option may differ from one group to the next."""
    names = case.start(case.inputs.trial(steps=1)).adapter.settable()
    names = [x for x in names if not (case.port.against and x in case.port.not_shared)]
    own = [{name: other_values(case.port.settings, name)[1]} for name in names]
    # Groups with the usual settings stand first, last and between the others.
    groups = [settings for each in own for settings in ({}, each)] + [{}]
    trial = case.inputs.trial([(3, 2)] * len(groups), 9)
    case.assert_follows_reference(
        replace(trial, changes=[groups] * len(trial.steps)),
        groups=[Group((i,), settings) for i, settings in enumerate(groups)],
    )
