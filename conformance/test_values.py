"""Weights, gradients and dtypes at which a right formula can still go wrong."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optconform.harness import (
    DISTINCT_MODES,
    FLOATS,
    FREE_RUNNING,
    KEEP_IN_FLOAT32,
    TWO_SHAPES,
    Basis,
    Capability,
    Case,
    Mismatch,
    Path,
    check,
    crossing,
    is_elementwise,
)


@check(FREE_RUNNING, dtypes=FLOATS, modes=DISTINCT_MODES, basis=Basis.RULE)
def test_free_running_weights(case: Case) -> None:
    """Each step is the rule's when no weight is ever set from outside."""
    case.assert_follows_reference(case.inputs.trial(zeroed_share=0))


@check(
    "the update is wrong at default settings", dtypes=["float32", "float64"], modes=DISTINCT_MODES
)
def test_default_settings(case: Case) -> None:
    """The usual hyperparameters work, down to gradients smaller than the usual epsilon."""
    # Rows of zeros times tiny columns can underflow, and that hides the whole tensor.
    is_wide = case.path is Path.DENSE or is_elementwise(case.port.settings)
    trial = case.inputs.trial(
        steps=40, exponents=(-34, 8) if is_wide else (-6, 2), **case.port.defaults
    )
    case.assert_follows_reference(trial)


@check(
    "the update is wrong at its own settings",
    combinations=crossing.as_its_user_runs_it,
    basis=Basis.RULE,
)
def test_own_settings(case: Case) -> None:
    """A class follows the rule at its own defaults, with its clipping and the given arguments."""
    own = {**case.port.defaults, **case.port.offer.own_values(case.port.settings)}
    for exponents in [(-6, 8), (-16, -6)]:
        case.assert_follows_if_sharp(case.inputs.trial(TWO_SHAPES, 40, exponents=exponents, **own))


@check("very large or very small gradients go wrong", dtypes=FLOATS, modes=DISTINCT_MODES)
def test_extreme_gradients(case: Case) -> None:
    """Nothing is clipped or dropped, from near underflow to where a square would overflow."""
    exponents = case.inputs.extreme_exponents
    case.assert_follows_reference(case.inputs.trial([(16, 8)], 10, exponents=exponents))


@check(
    "a gradient whose square overflows sends a weight uphill",
    dtypes=["float16", "float32"],
    modes=DISTINCT_MODES,
    basis=Basis.RULE,
)
def test_overflowing_gradients(case: Case) -> None:
    """Where a square overflows, a step may be lost, but it never goes the wrong way."""
    case.builds_on("extreme_gradients")
    case.assert_goes_downhill(case.inputs.overflowing(case.few_steps))


@check("large weights go wrong", dtypes=FLOATS, paths=[Path.DENSE])
def test_large_weights(case: Case) -> None:
    """Weights in the tens of thousands are neither clipped nor rescaled."""
    trial = case.inputs.trial(steps=8)
    weights = [replace(weight, start=weight.start * 2**15) for weight in trial.weights]
    case.assert_follows_reference(replace(trial, weights=weights))


@check("zero gradients go wrong", dtypes=["float32", "float16"], modes=DISTINCT_MODES)
def test_zero_gradients(case: Case) -> None:
    """A zero gradient is a step like any other, first or later."""
    trial = case.inputs.trial([(6, 2)], 10)
    zeros = case.inputs.whole(0 * trial.weights[0].start)
    silent = (0, 1, 4, 5)
    case.assert_follows_reference(trial.with_gradients(lambda t, _, g: zeros if t in silent else g))


@check("an average of exactly zero goes wrong", modes=DISTINCT_MODES, basis=Basis.RULE)
def test_cancelling_gradients(case: Case) -> None:
    """When gradients cancel in a moving average, its sign is 0."""
    recording = case.start(case.inputs.cancelling()).finish()
    # Whether the zero is exact depends on the form in which a port keeps the average.
    case.assert_followed_in_one_way(
        (recording, variants) for variants in case.reference.open_variants
    )


@check(
    "the update goes wrong in bfloat16",
    dtypes=["bfloat16"],
    modes=DISTINCT_MODES,
    hazard_if_raises=KEEP_IN_FLOAT32,
)
def test_bfloat16(case: Case) -> None:
    """bfloat16 weights follow the rule. Not running at all is a hazard."""
    case.assert_follows_reference(case.inputs.trial())


def _assert_follows_on_complex_weights(case: Case) -> None:
    # On a gradient that is purely real or imaginary, squaring each part equals squaring |g|.
    one_part = np.eye(2)[[0, 1, 1, 0, 1, 1]]
    trial = case.inputs.trial([(6, 2)], 9).with_gradients(lambda _, __, g: g * one_part)
    case.assert_follows_reference(trial, through={Capability.COMPLEX})


@check(
    "complex weights go wrong",
    paths=[Path.DENSE],
    needs=[Capability.COMPLEX],
    combinations=crossing.plain_and_each_option,
    basis=Basis.RULE,
)
def test_complex_weights(case: Case) -> None:
    """A complex weight steps as its two parts would. A port without that support should raise."""
    case.needs_rule_to_take((6,))
    try:
        _assert_follows_on_complex_weights(case)
    except Mismatch as mismatch:
        case.assert_follows_reference(mismatch.recording.trial)
        if case.passes_elsewhere(_assert_follows_on_complex_weights):
            raise
        remedy = "refuse complex weights, or step on their real view"
        case.note_hazard(mismatch, "complex weights silently take wrong steps", remedy)


@check(
    "the update depends on the default dtype",
    paths=[Path.DENSE],
    dtypes=["float32", "float64"],
    modes=DISTINCT_MODES,
    needs=[Capability.DEFAULT_DTYPE],
    basis=Basis.RULE,
)
def test_default_dtype(case: Case) -> None:
    """The process's default dtype changes no step. Losing accuracy to a 16-bit one is a hazard."""
    for default in ("float64", "float32"):
        case.assert_follows_reference(case.inputs.trial(steps=8), default_dtype=default)
    for default in ("float16", "bfloat16"):
        try:
            case.assert_follows_reference(case.inputs.trial(steps=8), default_dtype=default)
        except Mismatch as mismatch:
            case.reference.require_roughly(mismatch.recording, default)
            remedy = "give every tensor that the optimizer creates a dtype of its own"
            case.note_hazard(mismatch, "a 16-bit default dtype costs accuracy", remedy)
