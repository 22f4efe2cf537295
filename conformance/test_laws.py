"""What holds for any optimizer. For one with a rule, the other checks imply these."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Iterator, cast

import numpy as np

from optconform.harness import (
    ESSENTIAL,
    MAIN_MODES,
    NO_EFFECT,
    STRIDES,
    WEIGHT_LISTS,
    Basis,
    Capability,
    Case,
    Ending,
    Failure,
    Inconclusive,
    LawViolated,
    NotOffered,
    Path,
    Port,
    Requirement,
    Role,
    Skip,
    Training,
    Trial,
    all_checks,
    are_equal,
    assert_finite,
    assert_identical,
    assert_resumes,
    assert_within_noise,
    attempt,
    check,
    each_other,
    in_each_mode,
    needs,
    plain_run,
    plans_of,
    require_sound,
    rounding_noise,
    run_with,
    with_values,
    zeros_like,
)

LAW: dict[str, Any] = {"basis": Basis.LAW_WITHOUT_RULE, "paths": [Path.DENSE]}


def _negated(trial: Trial) -> Trial:
    return trial.with_gradients(lambda _, __, g: -g)


def _on_weights(case: Case, size: str, count: int) -> Trial:
    """Draw a trial on small or large weights.

    Late steps on large ones are left to the usual mode.
    """
    is_brief = size == "large" and case.port.is_fast_path(case.mode)
    return case.inputs.trial(WEIGHT_LISTS[size], case.steps(4 if is_brief else count))


def assert_repeats(case: Case, trial: Trial) -> None:
    """Assert that two runs are equal: bit for bit, or on an accelerator within its noise."""
    first, second = require_sound(case.start(trial).finish()), case.start(trial).finish()
    # An accelerator may add in any order. Other seeds would show its random numbers as noise.
    if case.port.hardware.device:
        record = functools.partial(plain_run, case.port, case.mode)
        with contextlib.suppress(Inconclusive):
            noise = (rounding_noise(record, trial, stride) for stride in STRIDES[:3])
            return assert_within_noise(second, first, range(len(trial.weights)), noise)
    return assert_identical(second, first, range(len(trial.weights)))


def differ(first: Training, second: Training) -> bool:
    """Whether two trainings take different steps.

    Neither goes further than the first difference.
    """
    return any(
        not all(map(are_equal, *(x.advance().recording.latest for x in (first, second))))
        for _ in first.trial.steps
    )


@check(
    "equal runs with equal seeds differ",
    modes=MAIN_MODES,
    weights=list(WEIGHT_LISTS),
    evidence_for=ESSENTIAL,
    **LAW,
)
def test_equal_seeds(case: Case, weights: str) -> None:
    """A run can be repeated bit for bit, once the frameworks' generators are seeded."""
    assert_repeats(case, _on_weights(case, weights, 12))


@check("the steps go uphill", **LAW)
def test_downhill(case: Case) -> None:
    """A steady gradient moves the weights against it."""
    needs(not case.port.builder.given.get("maximize"), "descent, under maximize")
    trial = case.inputs.trial(steps=case.steps(8))
    steady = replace(trial, steps=[trial.steps[0]] * len(trial.steps))
    # Between two runs on opposite gradients, all cancels that does not depend on their sign.
    ahead, behind = (require_sound(case.start(x).finish()) for x in (steady, _negated(steady)))
    rise = sum(np.vdot(a - b, g) for a, b, g in zip(ahead.latest, behind.latest, trial.steps[0]))
    if not rise:
        raise Inconclusive("no step depends on the gradient")
    if rise > 0:
        claim = "sum(np.vdot(x - y, g) for x, y, g in zip(a, b, GRADIENTS[0])) < 0"
        uphill = LawViolated(
            "it moves along a steady gradient, and not against it", claim, ahead, behind
        )
        # Nobody has said that a library's member is a whole optimizer.
        if case.port.is_member and case.port.api.has_links:
            uphill.labelled(
                "on its own, it goes uphill",
                "nothing if it is only a link of a chain; otherwise negate its updates",
            )
        raise uphill


@check(
    "a weight does not stay finite",
    modes=[Role.DISTINCT],
    gradient=["zero_at_first", "zero_later", "one_weight_zero", "one_row_zero"],
    **LAW,
)
def test_finite_weights(case: Case, gradient: str) -> None:
    """Zero gradients leave the weights finite: on the first step, later, or only in a part."""
    trial = case.inputs.trial([(8, 4), (7,), (8, 4)], case.steps(8))
    require_sound(case.start(trial).finish())

    def silenced(step: int, variable: int, g: np.ndarray) -> np.ndarray:
        if gradient == "one_row_zero":
            return np.concatenate([zeros_like(g[:1]), g[1:]])
        is_zero = {"zero_at_first": step < 2, "zero_later": step in (3, 4)}.get(
            gradient, not variable
        )
        return zeros_like(g) if is_zero else g

    assert_finite(case.start(trial.with_gradients(silenced)).finish(), "on zero gradients")


@check(
    "a weight without a gradient goes wrong",
    modes=[Role.DISTINCT],
    needs=[Capability.MISSING_GRADIENTS],
    depends_on=["missing_gradients"],
    **LAW,
)
def test_weight_without_gradient(case: Case) -> None:
    """A weight that never has a gradient stays, and one that has its first late stays finite."""
    trial = case.inputs.trial([(8, 4), (8, 4), (7,)], case.steps(12))
    require_sound(case.start(trial).finish())
    for missing in (0, 1):
        never = trial.with_gradients(lambda _, i, g: None if i == missing else g)  # noqa: B023
        # It must stay where its constructor has put it.
        training = case.start(never)
        start, recording = training.adapter.read()[missing], require_sound(training.finish())
        gap = np.abs(recording.latest[missing] - start).max()
        if gap:
            claim = f"np.allclose(a[{missing}], WEIGHTS[{missing}], 1e-7, 0)"
            raise LawViolated(
                f"{trial.weights[missing].name} has moved by {gap:.3g}", claim, recording
            )
    late = trial.with_gradients(lambda t, i, g: None if i == 0 and t < 3 else g)
    assert_finite(case.start(late).finish(), "if its first gradient comes late")


@check(
    "maximize is not the run on negated gradients",
    combinations=lambda port: (
        in_each_mode(port)
        if getattr(port.settings, "maximize", None) is False and "maximize" not in port.not_offered
        else []
    ),
    **LAW,
)
def test_maximize(case: Case) -> None:
    """With `maximize`, the steps are those that the negated gradients would give."""
    needs(
        case.port.profile.requirement in (None, Requirement.SPARSE),
        "a step from the gradients alone",
    )
    trial = case.inputs.trial(steps=case.steps(12), maximize=True)
    minimizing = run_with(
        lambda x: _negated(replace(x, settings=with_values(x.settings, maximize=False)))
    )
    case.assert_matches(case.start(trial).finish(), baseline=minimizing)


def _each_fast_path(port: Port) -> Iterator[dict[str, Any]]:
    """Yield each other mode.

    Only one that an argument chooses has code of its own for each setting.
    """
    for mode in (x for x in port.api.modes_for([Role.ORDINARY]) if x is not port.api.usual_mode):
        settings = (
            each_other(port.settings) if port.is_fast_path(mode) and not port.lacks(mode) else []
        )
        yield from ({"mode": mode, "setting": setting} for setting in (None, *settings))


@check(
    "a fast path takes other steps than the plain one",
    combinations=_each_fast_path,
    in_full=True,
    **LAW,
)
def test_fast_paths(case: Case) -> None:
    """Every mode takes the steps of the usual one, at each setting."""
    trial = case.inputs.trial(() if case.setting else WEIGHT_LISTS["small"], case.steps(12))
    case.assert_matches(
        case.start(trial).finish(), baseline=run_with(mode=case.port.api.usual_mode)
    )


@check("an argument goes wrong", settings=each_other, **LAW)
def test_arguments_have_an_effect(case: Case) -> None:
    """Another value changes the steps. One that does not is listed: most need a second option."""
    trial = case.inputs.trial(WEIGHT_LISTS["small"][:4], case.steps(12))
    if not differ(case.start(trial), case.start(replace(trial, settings=case.port.settings))):
        holders = getattr(case.port.builder.constructor, "match", {}).values()
        raise NotOffered(
            next((x.name for x in holders if case.setting.field in x.settings), case.setting.field),
            NO_EFFECT,
        )


@check("`eval()` and then `train()` change the run", needs=[Capability.EVALUATION], **LAW)
def test_evaluation(case: Case) -> None:
    """An optimizer with these modes can be evaluated at any step."""
    training = case.start(case.inputs.trial(steps=case.steps(8)))
    needs(training.adapter.evaluates, "`train()` and `eval()`")
    for _ in training.recording.trial.steps:
        training.do("train", False)
        training.do("train", True)
        training.advance()
    case.assert_matches(training.recording)


@check(
    "a run that is resumed at another step departs from the unbroken one",
    modes=[Role.LIVE],
    weights=list(WEIGHT_LISTS),
    depends_on=["checkpoint_resume"],
    **LAW,
)
def test_resume_at_each_step(case: Case, weights: str) -> None:
    """A run may be cut at any step, on weights of each rank and size."""
    trial = _on_weights(case, weights, 13)
    assert_resumes(case.plan, trial, range(len(trial.steps) - 2))


@check(
    "a resumed run departs from the unbroken one",
    modes=[Role.LIVE],
    settings=each_other,
    depends_on=["checkpoint_resume", "resume_at_each_step"],
    **LAW,
)
def test_resume_at_each_setting(case: Case) -> None:
    """State that only some setting brings, or that starts after a short warm-up, is saved too."""
    trial = case.inputs.trial(steps=case.steps(11))
    assert_resumes(case.plan, trial, [2, case.steps(7)])


@check(
    "a run that is resumed late departs from the unbroken one",
    modes=[Role.FASTEST],
    depends_on=["checkpoint_resume", "resume_at_each_step"],
    **LAW,
)
def test_late_resume(case: Case) -> None:
    """State that starts only after a warm-up of up to 1,000 steps is saved too."""
    # A line search in each step would make this take minutes.
    is_slow = case.port.profile.requirement is Requirement.LOSS
    cuts = [37, 107] if is_slow else [37, 107, 257, 503, 1007]
    assert_resumes(case.plan, case.inputs.trial(steps=cuts[-1] + 23), cuts)


def _laws_of_the_other(port: Port) -> list[str]:
    laws = [x for x in all_checks().values() if x.basis.is_law and not x.hazard]
    return [law.name for law in laws if port.against and any(plans_of(law, port.against))]


@check(
    "the plain port breaks a law",
    basis=Basis.OTHER_PORT,
    paths=[Path.DENSE],
    law=_laws_of_the_other,
)
def test_other_port_keeps_the_laws(case: Case, law: str) -> None:
    """The port that stands in for a formula keeps each law too. If not, that is a hazard."""
    other = cast(Port, case.port.against)
    plans = [
        x
        for x in plans_of(all_checks()[law], other, case.plan.seed)
        if x.mode is other.api.usual_mode
    ]
    endings = [attempt(plan)[0] for plan in plans]
    for ending in endings:
        if isinstance(ending, Failure) and not ending.remedy:
            headline = (
                f"{other.label} itself breaks a law: "
                f"{ending.headline or all_checks()[law].headline}"
            )
            remedy = (
                f"fix {other.label}, and see it with: optconform check {other.target} --rule none"
            )
            raise Failure(str(ending)).labelled(headline, remedy)
        if ending and not isinstance(ending, Ending):
            raise ending
    needs(not all(isinstance(ending, Skip) for ending in endings), f"every law, by {other.label}")
