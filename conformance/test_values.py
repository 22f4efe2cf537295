"""Weights, gradients and dtypes at which a right formula can still go wrong."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Iterator

import numpy as np

from optconform.harness import (
    ARGUMENTS,
    DISTINCT_MODES,
    FLOATS,
    FORMATS,
    KEEP_IN_FLOAT32,
    NARROW_FLOAT64,
    TWO_SHAPES,
    Basis,
    Capability,
    Case,
    Ending,
    Failure,
    Mismatch,
    NotOffered,
    Path,
    Port,
    PortError,
    RunsDiffer,
    Trial,
    as_rough_as,
    assert_all,
    assert_finite,
    check,
    contradicts,
    expected_steps,
    in_each_mode,
    is_16_bit,
    is_elementwise,
    needs,
    plain_and_each_option,
    plainest,
    require_sound,
    shape_for,
)


def _as_its_user_runs_it(port: Port) -> list[dict[str, Any]]:
    paths = [Path.DENSE, Path.SPARSE] if port.builder.constructor else []
    return [
        x for path in paths for x in in_each_mode(port, path=path, options=port.offer.own_options)
    ]


@contextlib.contextmanager
def _at_the_ends_of_the_range(case: Case) -> Iterator[None]:
    """Let a difference from the optimizer of `--against` be a hazard, except in float32.

    On such inputs, the intermediate results of a correct optimizer can leave the range of the dtype
    that it computes in. Only a rule's bound knows where, and the plain optimizer may compute in a
    wider one.
    """
    try:
        yield
    except RunsDiffer as difference:
        if difference.is_formula and case.dtype == "float16":
            difference.labelled(
                "float16 underflows or overflows on extreme inputs", KEEP_IN_FLOAT32
            )
        elif difference.is_formula and case.dtype == "float64":
            difference.labelled(*NARROW_FLOAT64)
        raise


@check(
    "the update is wrong when the weights are not reset between steps",
    dtypes=FLOATS,
    modes=DISTINCT_MODES,
    basis=Basis.RULE,
)
def test_free_running_weights(case: Case) -> None:
    """Each step is the rule's when no weight is ever set from outside."""
    case.assert_follows_reference(case.inputs.trial(zeroed_share=0))


@check(
    "the update is wrong at default settings",
    dtypes=["float32", "float64"],
    modes=DISTINCT_MODES,
    quick=plainest,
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
    combinations=_as_its_user_runs_it,
    depends_on=["default_settings"],
    evidence_for=ARGUMENTS,
    quick=plainest,
    basis=Basis.RULE,
)
def test_own_settings(case: Case) -> None:
    """A class follows the rule at its own defaults, with its clipping and the given arguments."""
    own = {**case.port.defaults, **case.port.offer.own_values(case.port.settings)}
    trials = (case.inputs.trial(TWO_SHAPES, 40, exponents=x, **own) for x in [(-6, 8), (-16, -6)])
    case.assert_matches(*(case.start(trial).finish() for trial in trials))


@check(
    "very large or very small gradients go wrong",
    dtypes=FLOATS,
    modes=DISTINCT_MODES,
    depends_on=["default_settings"],
)
def test_extreme_gradients(case: Case) -> None:
    """Nothing is clipped or dropped, from near underflow to where a square would overflow."""
    exponents = case.inputs.extreme_exponents
    with _at_the_ends_of_the_range(case):
        case.assert_follows_reference(case.inputs.trial([(16, 8)], 10, exponents=exponents))


@check(
    "a gradient whose square overflows sends a weight uphill",
    dtypes=["float16", "float32"],
    modes=DISTINCT_MODES,
    basis=Basis.RULE,
    depends_on=["extreme_gradients"],
)
def test_overflowing_gradients(case: Case) -> None:
    """Where a square overflows, a step may be lost, but it never goes the wrong way."""
    inputs, format, shape = case.inputs, FORMATS[case.dtype], shape_for(case.port.settings, (4, 2))
    # The squares barely overflow in one variable, and by far in the others.
    exponents = np.linspace((format.max_exponent + 1) / 2 + 0.25, format.max_exponent - 1, 4)
    weights = [inputs.weight(f"layer_{i}/kernel", shape, 1) for i in range(4)]
    gradients = [
        inputs.whole(format.round(2**x * inputs.signed(1, 1.25, shape))) for x in exponents
    ]
    trial = Trial(inputs.settings, weights, [gradients] * case.few_steps)
    rule, ways = case.rule.rule_for(trial), dict.fromkeys(range(4), np.zeros((2, 1)))
    try:
        recording = case.start(trial).finish()
    except PortError as raised:
        # Raising where a number overflows is as safe as losing the step, if ordinary steps work.
        case.start(inputs.trial(steps=case.few_steps)).finish()
        raise NotOffered(f"gradients whose squares overflow ({raised})") from raised
    for step in expected_steps(recording, rule):
        # The whole way since the start counts, because some rules take back a part of a step.
        earlier = ways[step.variables[0]]
        way = ways[step.variables[0]] = (
            earlier + np.array([step.after, step.expected]) - step.before
        )
        along = np.sign(way[0]) * np.sign(way[1])
        moved, expected = way[:, np.argmax(along < 0)]
        is_uphill = np.any(along < 0) if is_elementwise(rule) else np.sum(along) < 0
        if is_uphill:
            uphill = Failure(
                f"by step {step.step + 1} a weight has moved {moved:.3g}, and not {expected:.3g}"
            )
            # What such a rule takes back of a step that was lost is uphill, in any order of ops.
            has_lost_a_step = np.any(earlier[1]) and not np.any(earlier[0] * (along < 0))
            if has_lost_a_step and abs(moved) < np.abs(earlier[1]).max():
                uphill.labelled(
                    "it takes back a step that an overflow has lost", "clip the gradients"
                )
            raise uphill


@check("large weights go wrong", dtypes=FLOATS, paths=[Path.DENSE])
def test_large_weights(case: Case) -> None:
    """Weights in the tens of thousands are neither clipped nor rescaled."""
    trial = case.inputs.trial(steps=8)
    weights = [replace(weight, start=weight.start * 2**15) for weight in trial.weights]
    with _at_the_ends_of_the_range(case):
        case.assert_follows_reference(replace(trial, weights=weights))


def _with_zeros(port: Port) -> Iterator[dict[str, Any]]:
    for gradient in ("zero_at_first", "zero_later", "one_weight_zero", "one_row_zero"):
        yield from in_each_mode(port, gradient=gradient)
    # Only a formula can tell a fault from what float16 costs any optimizer.
    if port.rule_name or port.against:
        for dtype, path in [("float16", Path.DENSE), *((x, Path.SPARSE) for x in FLOATS[::2])]:
            yield from in_each_mode(port, gradient="zero_at_first", dtype=dtype, path=path)


@check(
    "zero gradients go wrong",
    combinations=_with_zeros,
    gradient=(),
    basis=Basis.STRONGEST,
    aliases={"finite_weights": lambda plan: plan.dtype == "float32" and plan.path is Path.DENSE},
    quick=lambda plan: plainest(plan) and plan.extras["gradient"] == "zero_at_first",
)
def test_zero_gradients(case: Case, gradient: str) -> None:
    """A zero gradient is a step like any other: at first, later, or in only some weights."""
    trial = case.inputs.trial([(8, 4), (7,), (8, 4)], case.steps(10))
    silent = {"zero_at_first": (0, 1, 4, 5), "zero_later": (3, 4)}.get(gradient, ())

    def silenced(step: int, variable: int, g: Any) -> Any:
        if gradient == "one_row_zero":
            return np.concatenate([0 * g[:1], g[1:]])
        is_zero = step in silent or (gradient == "one_weight_zero" and not variable)
        return case.inputs.whole(0 * trial.weights[variable].start) if is_zero else g

    recording = case.start(trial.with_gradients(silenced)).finish()
    # A rule's bound says where a weight must be finite.
    if not case.port.rule_name and case.dtype == "float32":
        require_sound(case.start(trial).finish())
        assert_finite(recording, "on zero gradients")
    if case.plan.has_formula or not case.plan.is_usual_mode:
        with _at_the_ends_of_the_range(case):
            case.assert_matches(recording)


@check("an average of exactly zero goes wrong", modes=DISTINCT_MODES, basis=Basis.RULE)
def test_cancelling_gradients(case: Case) -> None:
    """When gradients cancel in a moving average, its sign is 0."""
    rows = shape_for(case.port.settings, (2, 8))[0]
    first = np.repeat(np.resize([1.0, -0.5], (rows, 1)), 8, axis=1)
    # In column k, the second gradient brings the average back to zero for a beta of k/8.
    steps = [
        [case.inputs.whole(x)] for x in (first, -first * np.arange(1, 9) / 8, 0 * first, first)
    ]
    trial = Trial(case.inputs.settings, [case.inputs.weight("kernel", first.shape, 1)], steps)
    # Whether the zero is exact depends on the form in which an optimizer keeps the average.
    replace(case.rule, choices=case.rule.choices_of("changes")).assert_matches(
        case.start(trial).finish()
    )


@check(
    "the update goes wrong in bfloat16",
    dtypes=["bfloat16"],
    modes=DISTINCT_MODES,
    hazard_if_raises=KEEP_IN_FLOAT32,
    basis=Basis.STRONGEST,
)
def test_bfloat16(case: Case) -> None:
    """bfloat16 weights take the right steps. Not running at all is a hazard."""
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
    combinations=plain_and_each_option,
    basis=Basis.RULE,
)
def test_complex_weights(case: Case) -> None:
    """A complex weight steps as its two parts would, unless the optimizer refuses it."""
    needs(
        shape_for(case.port.settings, (6,)) == (6,), "a complex vector, under a rule for matrices"
    )
    try:
        _assert_follows_on_complex_weights(case)
    except Mismatch as mismatch:
        case.assert_follows_reference(mismatch.recording.trial)
        # It means to support them if it gets them right in another mode, or with another option.
        others = [
            replace(case.plan, mode=x["mode"], port=case.port.having(x["options"]))
            for x in plain_and_each_option(case.port)
        ]
        for plan in (
            x for x in others if (x.mode is case.mode) != (x.port is case.port) and not x.obstacle
        ):
            with Case(plan) as other, contextlib.suppress(Ending):
                _assert_follows_on_complex_weights(other)
                break
        else:
            mismatch.labelled(
                "complex weights silently take wrong steps",
                "refuse complex weights, or step on their real view",
            )
        raise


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

    def assert_right_under(default: str) -> None:
        try:
            case.assert_follows_reference(
                replace(case.inputs.trial(steps=8), default_dtype=default)
            )
        except Mismatch as mismatch:
            if is_16_bit(default) and not contradicts(
                mismatch.recording, mismatch.rule, as_rough_as(default)
            ):
                remedy = "give every tensor that the optimizer creates a dtype of its own"
                mismatch.labelled("a 16-bit default dtype costs accuracy", remedy)
            raise

    assert_all(
        functools.partial(assert_right_under, x)
        for x in ("float64", "float32", "float16", "bfloat16")
    )
