"""What holds for any optimizer. For one with a rule, the other checks imply these."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from optconform.harness import (
    MAIN_MODES,
    Basis,
    Capability,
    Case,
    Habit,
    Path,
    Role,
    Trial,
    check,
    crossing,
    laws,
    life,
    other_port,
    settings,
    with_values,
    zeros_like,
)

LAW: dict[str, Any] = {"basis": Basis.LAW_WITHOUT_RULE, "paths": [Path.DENSE]}


def _negated(trial: Trial) -> Trial:
    return trial.with_gradients(lambda _, __, g: -g)


@check("equal runs with equal seeds differ", modes=MAIN_MODES, weights=list(laws.WEIGHTS), **LAW)
def test_equal_seeds(case: Case, weights: str) -> None:
    """A run can be repeated bit for bit, once the frameworks' generators are seeded."""
    laws.assert_repeats(case, laws.on_weights(case, weights, 12))


@check("the steps go uphill", **LAW)
def test_downhill(case: Case) -> None:
    """A steady gradient moves the weights against it."""
    laws.needs(not case.port.builder.given.get("maximize"), "descent, under maximize")
    trial = case.inputs.trial(steps=laws.steps(case))
    steady = replace(trial, steps=[trial.steps[0]] * len(trial.steps))
    try:
        laws.assert_goes_down(case.start(steady).finish(), case.start(_negated(steady)).finish())
    except laws.Untrue as uphill:
        # Nobody has said that a library's member is a whole optimizer.
        if not (case.port.is_member and case.port.api.has_links):
            raise
        remedy = "nothing if it is only a link of a chain; otherwise negate its updates"
        case.note_hazard(uphill, "on its own, it goes uphill", remedy)


@check(
    "a weight does not stay finite",
    modes=[Role.DISTINCT],
    gradient=["zero_at_first", "zero_later", "one_weight_zero", "one_row_zero"],
    **LAW,
)
def test_finite_weights(case: Case, gradient: str) -> None:
    """Zero gradients leave the weights finite: on the first step, later, or only in a part."""
    trial = case.inputs.trial([(8, 4), (7,), (8, 4)], laws.steps(case))
    laws.require_sound(case.start(trial).finish())

    def silenced(step: int, variable: int, g: np.ndarray) -> np.ndarray:
        if gradient == "one_row_zero":
            return np.concatenate([zeros_like(g[:1]), g[1:]])
        is_zero = {"zero_at_first": step < 2, "zero_later": step in (3, 4)}.get(
            gradient, not variable
        )
        return zeros_like(g) if is_zero else g

    laws.assert_finite(case.start(trial.with_gradients(silenced)).finish(), "on zero gradients")


@check(
    "a weight without a gradient goes wrong",
    modes=[Role.DISTINCT],
    needs=[Capability.MISSING_GRADIENTS],
    **LAW,
)
def test_weight_without_gradient(case: Case) -> None:
    """A weight that never has a gradient stays, and one that has its first late stays finite."""
    case.builds_on("missing_gradients")
    trial = case.inputs.trial([(8, 4), (8, 4), (7,)], laws.steps(case, 12))
    laws.require_sound(case.start(trial).finish())
    for missing in (0, 1):
        never = trial.with_gradients(lambda _, i, g: None if i == missing else g)  # noqa: B023
        laws.assert_still(case.start(never), missing)
    late = trial.with_gradients(lambda t, i, g: None if i == 0 and t < 3 else g)
    laws.assert_finite(case.start(late).finish(), "if its first gradient comes late")


@check("maximize is not the run on negated gradients", combinations=crossing.maximizing, **LAW)
def test_maximize(case: Case) -> None:
    """With `maximize`, the steps are those that the negated gradients would give."""
    laws.needs(case.port.habit in (None, Habit.SPARSE), "a step from the gradients alone")
    trial = case.inputs.trial(steps=laws.steps(case, 12), maximize=True)
    minimizing = laws.twin(
        case, lambda x: _negated(replace(x, settings=with_values(x.settings, maximize=False)))
    )
    case.assert_followed(case.start(trial).finish(), minimizing)


@check(
    "a fast path takes other steps than the plain one",
    combinations=crossing.each_fast_path,
    in_full=True,
    **LAW,
)
def test_fast_paths(case: Case) -> None:
    """Every mode takes the steps of the usual one, at each setting."""
    is_brief = case.setting or case.port.iterates
    steps = case.few_steps if case.setting and case.port.iterates else laws.steps(case, 12)
    trial = case.inputs.trial(() if is_brief else laws.WEIGHTS["small"], steps)
    case.assert_followed(case.start(trial).finish(), laws.twin(case, mode=case.port.api.usual_mode))


@check("an argument goes wrong", settings=settings.each_other, **LAW)
def test_arguments_have_an_effect(case: Case) -> None:
    """Another value changes the steps. One that does not is listed: most need a second option."""
    assert case.setting
    shapes = laws.WEIGHTS["small"][: 2 if case.port.iterates else 4]
    trial = case.inputs.trial(shapes, laws.steps(case, 12))
    with laws.may_refuse():
        changed = case.start(trial)
        usual = case.start(replace(trial, settings=case.port.settings))
        laws.require_effect(case, changed, usual, case.setting.field)


@check("`eval()` and then `train()` change the run", needs=[Capability.EVALUATION], **LAW)
def test_evaluation(case: Case) -> None:
    """An optimizer with these modes can be evaluated at any step."""
    training = case.start(case.inputs.trial(steps=laws.steps(case)))
    laws.needs(training.adapter.evaluates, "`train()` and `eval()`")
    for _ in training.recording.trial.steps:
        laws.pause(training)
        training.advance()
    case.assert_followed(training.recording)


@check(
    "a run that is resumed at another step departs from the unbroken one",
    modes=[Role.LIVE],
    weights=list(laws.WEIGHTS),
    **LAW,
)
def test_resume_at_each_step(case: Case, weights: str) -> None:
    """A run may be cut at any step, on weights of each rank and size."""
    case.builds_on("checkpoint_resume")
    trial = laws.on_weights(case, weights, 13)
    life.assert_resumes(case, trial, range(len(trial.steps) - 2))


@check(
    "a resumed run departs from the unbroken one",
    modes=[Role.LIVE],
    settings=settings.each_other,
    **LAW,
)
def test_resume_at_each_setting(case: Case) -> None:
    """State that only some setting brings, or that starts after a short warm-up, is saved too."""
    case.builds_on("checkpoint_resume")
    trial = case.inputs.trial(steps=laws.steps(case, 11))
    life.assert_resumes(case, trial, [2, laws.steps(case, 7)])


@check("a run that is resumed late departs from the unbroken one", modes=[Role.FASTEST], **LAW)
def test_late_resume(case: Case) -> None:
    """State that starts only after a warm-up of up to 1,000 steps is saved too."""
    case.builds_on("checkpoint_resume")
    # A step that iterates to a solution would make this take minutes.
    is_slow = case.port.iterates or case.port.habit is Habit.LOSS
    cuts = [37, 107] if is_slow else [37, 107, 257, 503, 1007]
    life.assert_resumes(case, case.inputs.trial(steps=cuts[-1] + 23), cuts)


@check(
    "the plain port breaks a law",
    basis=Basis.OTHER_PORT,
    paths=[Path.DENSE],
    law=other_port.laws_for,
)
def test_other_port_keeps_the_laws(case: Case, law: str) -> None:
    """The port that stands in for a formula keeps each law too. If not, that is a hazard."""
    other_port.assert_keeps(case, law)
