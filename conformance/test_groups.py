"""Groups of weights with settings of their own, for an optimizer without a rule."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from optconform.harness import (
    DISTINCT_MODES,
    TWO_SHAPES,
    Basis,
    Capability,
    Case,
    Departure,
    Group,
    Path,
    Trial,
    check,
    laws,
    settings,
)

LAW: dict[str, Any] = {
    "basis": Basis.LAW_WITHOUT_RULE,
    "paths": [Path.DENSE],
    "needs": [Capability.GROUPS],
}
HALVES = (0, 1), (2, 3)


def _two_halves(case: Case) -> Trial:
    return case.inputs.trial(TWO_SHAPES * 2, laws.steps(case))


@check("one group's rate serves another", modes=DISTINCT_MODES, frozen=["first", "second"], **LAW)
def test_rate_zero(case: Case, frozen: str) -> None:
    """A group at rate 0 does not feel the other group's rate, and that other group moves."""
    trial, rate = _two_halves(case), case.port.settings.learning_rate
    laws.needs("learning_rate" in case.start(trial).adapter.settable(), "a rate for each group")
    still, moving = HALVES if frozen == "first" else HALVES[::-1]

    def groups(own: float, other: float) -> list[Group]:
        return [Group(x, {"learning_rate": own if x is still else other}) for x in HALVES]

    with laws.may_refuse():
        usual, slower = (case.start(trial, groups=groups(x, x)) for x in (rate, rate / 2))
        alike, has_effect = usual.finish(), laws.differ(usual, slower)
        recording = case.start(trial, groups=groups(0.0, rate)).finish()
    laws.require_sound(alike)
    laws.needs(has_effect, "a rate for each group")
    laws.assert_finite(recording, "in a group at rate 0")
    laws.assert_moves(recording, alike, moving)
    if any(recording.moves(i).any() for i in still):
        # A floor, a decay or a constraint may move it, whatever the other group does.
        twin = laws.twin(case, groups=groups(0.0, rate / 2))
        case.twins.require_law(recording, twin, variables=still)


@check(
    "a setting works differently in a group than in the constructor",
    settings=settings.each_in_a_group,
    **LAW,
)
def test_setting_in_a_group(case: Case) -> None:
    """Two optimizers with equal groups take equal steps, whichever way those got their settings."""
    assert case.setting
    name, trial = case.setting.field, case.inputs.trial(steps=laws.steps(case, 12))
    constructed = case.start(trial)
    laws.needs(name in constructed.adapter.settable(), "a setting for each group")
    with laws.may_refuse():
        usual = replace(trial, settings=case.port.settings)
        grouped = case.start(usual, groups=[Group((0, 1), {name: case.setting.value})])
    are_equal = grouped.adapter.group_settings() == constructed.adapter.group_settings()
    laws.needs(are_equal, "a group's own value for a setting that others are derived from")
    with laws.may_refuse():
        laws.require_sound(constructed.finish())
    try:
        if laws.differ(grouped, constructed):
            laws.assert_equal(case, grouped.finish(), laws.twin(case, lambda _: trial))
    except Departure as departure:
        # A limit on the norm of all gradients, say, cannot differ by group.
        if name == "learning_rate" or not laws.couples_weights(case, trial):
            raise
        remedy = "keep it out of the groups, or refuse a group's own value"
        case.note_hazard(departure, "a group's value for a joint setting is ignored", remedy)


@check(
    "two groups with equal settings are not one group",
    hazard="gather what is shared over all groups, or document that it is kept by group",
    **LAW,
)
def test_equal_groups(case: Case) -> None:
    """Splitting the weights into groups changes no step."""
    case.assert_follows_reference(_two_halves(case), groups=list(map(Group, HALVES)))


@check("a group that is added later never moves", **LAW)
def test_added_group(case: Case) -> None:
    """A group that joins after some steps is trained too."""
    trial, (first, second) = _two_halves(case), map(Group, HALVES)
    with laws.may_refuse():
        from_the_start = case.start(trial, groups=[first, second]).finish()
        late = replace(
            trial, steps=[*([*g[:2], None, None] for g in trial.steps[:2]), *trial.steps]
        )
        training = case.start(late, groups=[first]).advance(2)
        training.do("add_group", second)
        training.finish()
    laws.require_sound(from_the_start)
    laws.assert_finite(training.recording, "once a group is added")
    laws.assert_moves(training.recording, from_the_start, second.variables)
