"""What holds for any optimizer, with a rule or without one, at its own defaults."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, cast

import numpy as np

from optconform.harness import (
    DISTINCT_MODES,
    ESSENTIAL,
    MAIN_MODES,
    STRIDES,
    WEIGHT_LISTS,
    Basis,
    Capability,
    Case,
    Ending,
    Failure,
    Inconclusive,
    LawViolated,
    Path,
    Port,
    Requirement,
    Role,
    Skip,
    Training,
    Trial,
    all_checks,
    are_equal,
    assert_identical,
    assert_resumes,
    assert_within_noise,
    attempt,
    check,
    each_other,
    in_each_mode,
    needs,
    plain_run,
    plainest,
    plans_of,
    require_sound,
    rounding_noise,
    run_with,
    unmeasured,
    with_values,
)

LAW: dict[str, Any] = {"basis": Basis.LAW, "as_given": True, "paths": [Path.DENSE]}
# Factored and 8-bit state start below this size, and no block divides it.
LARGE = (131, 129)


def _negated(trial: Trial) -> Trial:
    return trial.with_gradients(lambda _, __, g: -g)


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
    assert_repeats(case, case.inputs.trial(WEIGHT_LISTS[weights], case.steps(12)))


@check("the steps go uphill", depends_on=["dense_updates"], quick=plainest, **LAW)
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
        complaint = "under a steady gradient, it moves so that the loss would rise"
        # Nobody has said that a library's member is a whole optimizer.
        if case.port.api.has_links and case.port.is_member:
            raise LawViolated(complaint, claim, ahead, behind).labelled(
                "on its own, it goes uphill",
                "nothing if it is only a link of a chain; otherwise negate its updates",
            )
        if case.port.api.has_links:
            complaint += ". If it is only one link of a chain, check the whole chain"
        raise LawViolated(complaint, claim, ahead, behind)


@check(
    "maximize is not the run on negated gradients",
    combinations=lambda port: (
        in_each_mode(port)
        if getattr(port.settings, "maximize", None) is False and "maximize" not in port.not_offered
        else []
    ),
    depends_on=["each_option"],
    quick=plainest,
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


@check(
    "a large matrix goes wrong in 16 bits",
    dtypes=["float16", "bfloat16"],
    modes=DISTINCT_MODES,
    depends_on=["dense_updates", "bfloat16", "sizes_in_other_dtypes"],
    **{**LAW, "basis": Basis.STRONGEST},
)
def test_large_matrix_in_16_bits(case: Case) -> None:
    """A matrix of 17,000 elements steps in 16 bits as it does in float32."""
    case.assert_follows_reference(case.inputs.trial([LARGE], case.steps_for_dtype(case.steps(12))))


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
    trial = case.inputs.trial(WEIGHT_LISTS[weights], case.steps(13))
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
    trial = case.inputs.trial(steps=case.steps(11), **case.prerequisites)
    assert_resumes(case.plan, trial, [2, case.steps(7)])


@check(
    "a run that is resumed late departs from the unbroken one",
    modes=[Role.FASTEST],
    depends_on=["checkpoint_resume", "resume_at_each_step"],
    **LAW,
)
def test_late_resume(case: Case) -> None:
    """State that starts only after a warm-up of up to 1,000 steps is saved too."""
    cuts = [37, 107, 257, 503, 1007]
    assert_resumes(case.plan, case.inputs.trial(steps=cuts[-1] + 23), cuts)


def _laws_of_the_other(port: Port) -> list[str]:
    laws = [x for x in all_checks().values() if x.basis.is_law and not x.hazard]
    return [law.name for law in laws if port.against and any(plans_of(law, port.against))]


@check(
    "the plain optimizer breaks a law",
    basis=Basis.OTHER_PORT,
    paths=[Path.DENSE],
    law=_laws_of_the_other,
)
def test_other_port_keeps_the_laws(case: Case, law: str) -> None:
    """The optimizer that stands in for a formula keeps each law too. If not, that is a hazard."""
    other = cast(Port, case.port.against)
    plans = [x for x in plans_of(all_checks()[law], other, case.plan.seed) if x.is_usual_mode]
    with unmeasured():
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
    needs(not all(isinstance(ending, Skip) for ending in endings), f"some laws, in {other.label}")
