"""Groups of weights with settings of their own."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Sequence

from optconform.harness import (
    DISTINCT_MODES,
    TWO_SHAPES,
    Basis,
    ByOwnRun,
    Capability,
    Case,
    Group,
    LawViolated,
    Path,
    Recording,
    RunsDiffer,
    Trial,
    are_equal,
    assert_finite,
    changeable,
    check,
    each_other,
    needs,
    require_sound,
    run_with,
)

from .test_laws import differ

LAW: dict[str, Any] = {
    "basis": Basis.LAW,
    "as_given": True,
    "paths": [Path.DENSE],
    "needs": [Capability.GROUPS],
}
HALVES = (0, 1), (2, 3)


def _two_halves(case: Case) -> Trial:
    return case.inputs.trial(TWO_SHAPES * 2, case.steps(8))


def _assert_moves(recording: Recording, like: Recording, variables: Sequence[int]) -> None:
    """Assert that each of these variables moves, if it does in the run that is `like` this one."""
    for i in variables:
        if like.moves(i).any() and not recording.moves(i).any():
            claim = f"not np.allclose(a[{i}], WEIGHTS[{i}], 1e-7, 0)"
            raise LawViolated(f"{recording.trial.weights[i].name} never moves", claim, recording)


@check(
    "one group's learning rate serves another",
    modes=DISTINCT_MODES,
    frozen=["first", "second"],
    **LAW,
)
def test_rate_zero(case: Case, frozen: str) -> None:
    """A group at a learning rate of 0 does not feel the other group's, and that group moves."""
    trial, rate = _two_halves(case), case.port.settings.learning_rate
    needs("learning_rate" in case.start(trial).adapter.settable(), "a learning rate for each group")
    still, moving = HALVES if frozen == "first" else HALVES[::-1]

    def groups(own: float, other: float) -> list[Group]:
        return [Group(x, {"learning_rate": own if x is still else other}) for x in HALVES]

    usual, slower = (case.start(trial, groups=groups(x, x)) for x in (rate, rate / 2))
    has_effect, alike = differ(usual, slower), require_sound(usual.finish())
    recording = case.start(trial, groups=groups(0.0, rate)).finish()
    needs(has_effect, "a learning rate for each group")
    assert_finite(recording, "in a group at a learning rate of 0")
    _assert_moves(recording, alike, moving)
    if any(recording.moves(i).any() for i in still):
        # A floor, a decay or a constraint may move it, whatever the other group does.
        oracle = ByOwnRun(case.port, case.mode, variables=still)
        oracle.assert_matches(recording, run_with(groups=groups(0.0, rate / 2)))


@check(
    "a setting works differently in a group than in the constructor",
    settings=lambda rule: [x for x in each_other(rule) if x.field in changeable(rule)],
    depends_on=["rate_zero"],
    **LAW,
)
def test_setting_in_a_group(case: Case) -> None:
    """Two optimizers with equal groups take equal steps, whichever way those got their settings."""
    name, trial = case.setting.field, case.inputs.trial(steps=case.steps(12))
    constructed = case.start(trial)
    needs(name in constructed.adapter.settable(), "a setting for each group")
    usual = replace(trial, settings=case.port.settings)
    grouped = case.start(usual, groups=[Group((0, 1), {name: case.setting.value})])
    is_alike = grouped.adapter.group_settings() == constructed.adapter.group_settings()
    needs(is_alike, "a group's own value for a setting that others are derived from")
    plain = require_sound(constructed.finish())
    try:
        ByOwnRun(case.port, case.mode, is_exact=True).assert_matches(
            grouped.finish(), run_with(lambda x: replace(x, settings=trial.settings))
        )
    except RunsDiffer as difference:
        # A limit on the norm of all gradients, say, cannot differ by group. It shows in that the
        # first weight feels the gradients of the others.
        louder = case.start(trial.with_gradients(lambda t, i, g: g * (1 + t) if i else g)).finish()
        if name != "learning_rate" and not are_equal(plain.moves(0), louder.moves(0)):
            remedy = "keep it out of the groups, or refuse a group's own value"
            difference.labelled("a group's value for a joint setting is ignored", remedy)
        raise


@check(
    "two groups with equal settings are not one group",
    depends_on=["rate_zero"],
    hazard="gather what is shared over all groups, or document that it is kept by group",
    **LAW,
)
def test_equal_groups(case: Case) -> None:
    """Splitting the weights into groups changes no step."""
    case.assert_follows_reference(_two_halves(case), groups=list(map(Group, HALVES)))


@check("a group that is added later never moves", depends_on=["rate_zero"], **LAW)
def test_added_group(case: Case) -> None:
    """A group that joins after some steps is trained too."""
    trial, (first, second) = _two_halves(case), map(Group, HALVES)
    from_the_start = require_sound(case.start(trial, groups=[first, second]).finish())
    late = replace(trial, steps=[*([*g[:2], None, None] for g in trial.steps[:2]), *trial.steps])
    training = case.start(late, groups=[first]).advance(2)
    training.do("add_group", second)
    assert_finite(training.finish(), "once a group is added")
    _assert_moves(training.recording, from_the_start, second.variables)
