"""Options such as weight decay and `maximize`, memory layouts, and all of them together."""

from __future__ import annotations

from dataclasses import replace

from optconform.harness import (
    UNLISTED,
    Basis,
    Capability,
    Case,
    Group,
    Layout,
    check,
    crossing,
    other_values,
)

# Square, oblong, flat, and four axes for channels-last. The last is never given a gradient.
SHAPES = ((4, 4), (5, 3), (7,), (2, 3, 2, 2), (3, 2))


def _assert_right_without_side_effects(case: Case, layout: Layout | None = None) -> None:
    api = case.port.api
    steps = case.few_steps if case.port.iterates else case.enough(14)
    trial = case.inputs.trial(SHAPES if layout else SHAPES[1:3] + SHAPES[-1:], steps)
    if api.knows(case.mode, [Capability.MISSING_GRADIENTS]):
        bystander = len(trial.weights) - 1
        trial = trial.with_gradients(lambda _, i, g: UNLISTED if i == bystander else g)
    if case.can_watch_gradients:
        training = case.start(trial, layout=layout, through={Capability.MUTABLE_GRADIENTS})
        case.assert_followed(case.watching_gradients(training))
    else:
        case.assert_follows_reference(trial, layout=layout)


@check("a step goes wrong", combinations=crossing.each_option)
def test_each_option(case: Case) -> None:
    """Each option that the constructor offers has its effect, and no other."""
    _assert_right_without_side_effects(case)


@check("a step goes wrong", combinations=crossing.each_layout, layout=(), basis=Basis.LAW)
def test_layouts(case: Case, layout: Layout | None) -> None:
    """Weights and gradients may be transposed, sliced or channels-last, alike or not."""
    _assert_right_without_side_effects(case, layout)


@check("a step goes wrong", combinations=crossing.in_pairs, layout=(), basis=Basis.RULE)
def test_combinations(case: Case, layout: Layout | None) -> None:
    """Every two of the options, dtypes, modes and layouts work together, with no side effect."""
    _assert_right_without_side_effects(case, layout)


@check(
    "a multiplier misses a part of the step",
    needs=[Capability.MULTIPLIERS],
    combinations=crossing.with_decay,
)
def test_multipliers_with_decay(case: Case) -> None:
    """A multiplier scales all that the rate does, so a variable at 0 does not decay either."""
    case.builds_on("multipliers")
    multipliers = {"layer_0": 0.0, "layer_1": 0.5}
    case.assert_follows_reference(
        case.inputs.trial([(3, 2)] * 3, case.few_steps, lr_multiplier=multipliers)
    )


@check(
    "the switch that decouples the decay goes wrong",
    combinations=crossing.with_decay_switch,
    keeps=["weight_decay"],
)
def test_decay_switch(case: Case) -> None:
    """A switch such as `decoupled_weight_decay` changes the convention, and is never L2 when on."""
    trial, switch = case.inputs.trial(steps=case.enough(14)), case.port.offer.decay_switch
    usual, is_on = vars(case.reference.rule_for(trial))["decay_style"], any(switch.values())
    case.require(is_on or usual != "l2", f"{', '.join(switch)}=True adds the decay to the gradient")
    styles = ["scaled", "unscaled"] if is_on else ["l2", "unscaled", "scaled"]
    recording = case.start(trial, arguments=switch).finish()
    case.assert_followed_in_one_way((recording, {"decay_style": s}) for s in styles if s != usual)


@check(
    "a group's own setting is not used",
    needs=[Capability.GROUPS],
    combinations=crossing.each_in_groups,
)
def test_settings_by_group(case: Case) -> None:
    """Each hyperparameter and option may differ from one group to the next."""
    case.builds_on("multipliers", "lr_multiplier")
    case.foundations.append("rate_zero")
    names = case.start(case.inputs.trial(steps=1)).adapter.settable()
    lacking = case.port.against.not_offered if case.port.against else ()
    names = [name for name in names if name not in lacking]
    own = [{name: other_values(case.port.settings, name)[1]} for name in names]
    # Groups with the usual settings stand first, last and between the others.
    groups = [settings for each in own for settings in ({}, each)] + [{}]
    trial = case.inputs.trial([(3, 2)] * len(groups), 9)
    case.assert_follows_reference(
        replace(trial, changes=[groups] * len(trial.steps)),
        groups=[Group((i,), settings) for i, settings in enumerate(groups)],
    )
