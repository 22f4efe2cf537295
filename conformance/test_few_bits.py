"""State in 8 bits or fewer. Other optimizers do not offer these checks."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterable

import numpy as np

from optconform.harness import (
    Basis,
    Case,
    Failure,
    Inconclusive,
    NotOffered,
    Path,
    Port,
    Recording,
    Role,
    Trial,
    Weight,
    agrees,
    as_rough_as,
    assert_resumes,
    assert_within_bound,
    by_own_run,
    check,
    contradicts,
    exact_moves,
    is_quantized,
    needs,
    quantized_shape,
    require,
    shape_for,
    variants_for,
)

from .test_laws import assert_repeats

DENSE: dict[str, Any] = {"paths": [Path.DENSE], "modes": [Role.USUAL, Role.LIVE]}
# Sound codes reach 30 times the exact rule's longest step, on gradients far more unlike than these.
FAR_BEYOND = 100
# An element's step is its own if it is this share of the others'.
OWN_STEP = 0.1


def _quantized_shape(case: Case) -> tuple[int, ...]:
    shape = quantized_shape(case.port, case.mode)
    needs(shape, "state in 8 bits or fewer")
    return shape or ()


def _trial(case: Case, gradients: Iterable[np.ndarray], **changes: Any) -> Trial:
    """Make a trial on one weight that starts at zero, where every step shows in full."""
    steps = [[np.asarray(g, np.float32).astype(float)] for g in gradients]
    zeros = np.zeros(steps[0][0].shape)
    return Trial(
        replace(case.port.settings, **changes),
        [Weight("kernel", case.dtype, zeros, zeros.astype(bool))],
        steps,
    )


def _gaussian(case: Case, shape: tuple[int, ...], sigma: float) -> np.ndarray:
    """Draw 50 Gaussian gradients, with a log-normal scale for each element."""
    random = np.random.RandomState(case.plan.seed)
    return np.asarray(random.lognormal(0, sigma, shape) * random.normal(size=(50, *shape)) / 100)


def working_defaults(port: Port) -> dict[str, Any]:
    """Return the default hyperparameters, without those that are 0 and so switch something off."""
    return {name: value for name, value in port.defaults.items() if value}


@check("with quantized state, the update does not follow the rule", basis=Basis.RULE, **DENSE)
def test_packed_formula(case: Case) -> None:
    """Block quantization stores a block of equal gradients exactly, so those follow the rule."""
    shape, variants = _quantized_shape(case), variants_for(case.port)
    places = np.arange(np.prod(shape)).reshape(shape)
    # The average of these stays above zero, where codes reach 1.
    sizes = np.resize([1, 0.5, 1.5, 0.0625, 0, 0.125, 2, 0.25], case.steps(12))

    def run(bands: int, growth: float = 0) -> Recording:
        band = places * bands // places.size
        trial = _trial(case, [x * (1 + growth * (1 + band)) / 3.0**band for x in sizes])
        return case.start(trial.starting_at([np.where(places % 2, 0.5, 0)])).finish()

    for bands in (4, 1):
        recording = run(bands)
        fitted = case.rule.rule_for(recording.trial)
        # Quantized steps may have hidden which variant it is.
        rules = [
            fitted,
            *(
                replace(fitted, **x)
                for x in case.rule.choices_of("dense")
                if variants.are_only_nearest
            ),
        ]
        if any(agrees(recording, rule, variants.precision) for rule in rules):
            return
        # The scale of a block may have only 16 bits. A coarser one makes the steps jump as the
        # gradients grow, and a wrong formula does not.
        if all(contradicts(recording, rule, as_rough_as("bfloat16")) for rule in rules):
            moves = [run(bands, k / 64).moves(0) for k in range(5)]
            if np.abs(np.diff(moves, 4, axis=0)).max() < 0.01 * np.abs(moves[0]).max():
                assert_within_bound(recording, fitted, as_rough_as("bfloat16"))
    raise Inconclusive(
        "even equal numbers are quantized inexactly, so the formula cannot be judged"
    )


@check(
    "with quantized state, a repeated or resumed run departs from the unbroken one",
    dtypes=["float32", "bfloat16"],
    basis=Basis.EXACT_LAW,
    depends_on=["checkpoint_resume"],
    **DENSE,
)
def test_packed_resume(case: Case) -> dict[str, float]:
    """With quantized state, a run can be repeated and resumed bit for bit."""
    trial = case.inputs.trial([_quantized_shape(case), (7,)], case.steps(8), zeroed_share=0)
    assert_repeats(case, trial)
    with contextlib.suppress(NotOffered):
        assert_resumes(by_own_run(case.plan), trial, [1, 5])
    shapes = (shape_for(case.port.settings, (2**k // 2, 2)) for k in range(3, 17))
    least = next(
        (x for x in shapes if is_quantized(case.port, case.mode, x)), trial.weights[0].shape
    )
    return {"packed_from": int(np.prod(least))}


@check("with quantized state, an element moves that never had a gradient", basis=Basis.LAW, **DENSE)
def test_packed_idle_elements(case: Case) -> None:
    """An element that has never had a gradient takes no step of its own."""

    def idle_move(shape: tuple[int, ...]) -> float:
        """Return the longest such step over the learning rate, or 0 if it is negligible."""
        is_idle = (np.arange(np.prod(shape)) % 7 == 3).reshape(shape)
        is_idle[-len(is_idle) // 4 :] = True
        trial = _trial(
            case,
            _gaussian(case, shape, 2)[: case.steps(8)] * ~is_idle,
            **working_defaults(case.port),
        )
        moves = np.nan_to_num(np.abs(case.start(trial).finish().moves(0)), nan=np.inf)
        own = (
            np.abs(exact_moves(trial, case.rule.rule_for(trial)))[:, is_idle].max()
            if case.port.rule_name
            else 0
        )
        longest, usual = moves[:, is_idle].max() - own, np.median(moves[:, ~is_idle], axis=1).max()
        return float(longest / trial.settings.learning_rate) if longest > OWN_STEP * usual else 0.0

    shape = _quantized_shape(case)
    # Without a rule, only its steps on a smaller weight say whether it means to move them.
    smaller = tuple(max(side // 16, 1) for side in shape)
    is_meant = (
        not case.port.rule_name
        and not is_quantized(case.port, case.mode, smaller)
        and idle_move(smaller)
    )
    needs(not is_meant, "standing still without a gradient, on any weight")
    moved = idle_move(shape)
    require(not moved, f"it moved by {moved:,.4g} times the learning rate")


@check("quantized state gives a step far beyond any of the rule's", basis=Basis.RULE, **DENSE)
def test_packed_long_steps(case: Case) -> dict[str, float]:
    """Unlike gradients give no step of 100 times the rule's longest, or it is a hazard."""
    shape, figures, complaints = _quantized_shape(case), {}, []
    places = np.arange(np.prod(shape)).reshape(shape)
    # Each run of 32 has one small gradient, which then falls silent.
    is_small, small = places % 32 == 1, 10.0 ** -(places // 32 % 8 + 1)
    runs: dict[str, Any] = {
        "": [np.where(is_small, small, 1), *[np.where(is_small, 0, 1)] * case.steps(1)],
        "error_equal": _gaussian(case, shape, 0),
        "error_spread": _gaussian(case, shape, 2),
    }
    for name, gradients in runs.items():
        trial = _trial(case, gradients, **working_defaults(case.port))
        moves = case.start(trial).finish().moves(0)
        exact = exact_moves(trial, case.rule.rule_for(trial))
        error = np.linalg.norm((moves - exact).sum(0)) / np.linalg.norm(exact.sum(0))
        figures.update({name: float(f"{error:.3g}")} if name and np.isfinite(error) else {})
        lengths, rate = np.nan_to_num(np.abs(moves), nan=np.inf), trial.settings.learning_rate
        if lengths.max() > FAR_BEYOND * np.abs(exact).max():
            step, *element = at = tuple(map(int, np.unravel_index(lengths.argmax(), lengths.shape)))
            complaints.append(
                f"step {step + 1}, kernel{element}: moved by {lengths[at] / rate:,.0f} "
                "times the learning rate, "
                f"and the exact rule by {abs(exact[at]) / rate:.2g}"
            )
    if complaints:
        hazard = Failure(complaints[0])
        hazard.figures = figures
        raise hazard.labelled(
            case.plan.check.headline,
            "round a second moment up, and never to zero while its first moment is kept",
        )
    return figures
