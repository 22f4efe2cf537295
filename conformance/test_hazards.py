"""Troubles that stock optimizers share. They are always reported, and fail under strict."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from optconform.harness import (
    KEEP_IN_FLOAT32,
    MAIN_MODES,
    NARROW_FLOAT64,
    Basis,
    Capability,
    Case,
    Failure,
    Path,
    PortError,
    Precision,
    SparseGradient,
    check,
    in_each_mode,
    is_elementwise,
    long_memories,
    require,
)

from .test_steps import fast_forwarded


def _assert_careful_at_defaults(case: Case, exponents: tuple[float, float]) -> None:
    """A rule then allows only the tighter bound of an optimizer without hazards."""
    recording = case.start(
        case.inputs.trial(steps=12, exponents=exponents, **case.port.defaults)
    ).finish()
    oracle = replace(case.rule, allowed=Precision.careful) if case.port.rule_name else case
    oracle.assert_matches(recording)


@check(
    "float16 underflows or overflows at default settings",
    dtypes=["float16"],
    hazard=KEEP_IN_FLOAT32,
)
def test_float16_range(case: Case) -> None:
    """At the usual settings, gradients from 0.005 to 300 give sound steps in float16."""
    _assert_careful_at_defaults(case, (-8, 8))


@check(
    "a sum over a large matrix overflows in float16",
    combinations=lambda port: [] if is_elementwise(port.settings) else in_each_mode(port),
    dtypes=["float16"],
    hazard="take each norm and each sum over a weight in float32",
    basis=Basis.STRONGEST,
    as_given=True,
    depends_on=["dense_updates", "large_matrix_in_16_bits"],
)
def test_float16_sums(case: Case) -> None:
    """A float16 matrix of 265,000 elements steps rightly, though its squares add up past 65,504."""
    # That holds for the weights, for gradients from 0.25 to 8, and for an update of about 1.
    case.assert_follows_reference(
        case.inputs.trial([(1031, 257)], case.steps(12), exponents=(0, 2.5))
    )


@check("bfloat16 loses the default settings", dtypes=["bfloat16"], hazard=KEEP_IN_FLOAT32)
def test_bfloat16_settings(case: Case) -> None:
    """The usual settings survive in bfloat16, where 0.999 rounds to 1."""
    _assert_careful_at_defaults(case, (-9, 8))


@check(NARROW_FLOAT64[0], dtypes=["float64"], hazard=NARROW_FLOAT64[1], basis=Basis.RULE)
def test_float64_accuracy(case: Case) -> None:
    """No float32 scalar limits the accuracy of float64 weights."""
    _assert_careful_at_defaults(case, (-5, 1.5))


@check(
    "cancellation ruins a step's scalars",
    hazard="compute each step's scalars in float64",
    settings=long_memories,
    basis=Basis.RULE,
)
def test_cancellation(case: Case) -> None:
    """With a decay rate of 0.99999, float32 steps keep at least float16's accuracy."""
    recording = case.start(case.inputs.trial(steps=12)).finish()
    replace(case.rule, allowed=lambda _: Precision.careful("float16")).assert_matches(recording)


@check(
    "late steps go wrong in 16 bits",
    dtypes=["float16", "bfloat16"],
    depends_on=["late_steps"],
    paths=[Path.DENSE],
    hazard="count steps in int64, and never cast the count to the weight's dtype",
    basis=Basis.RULE,
)
def test_late_steps_in_16_bits(case: Case) -> None:
    """At step 70,000, which float16 cannot hold, 16-bit weights follow the rule."""
    training = fast_forwarded(case, case.inputs.trial(steps=6), 70_000)
    case.assert_matches(training.finish())


@check(
    "a bad index is not refused cleanly",
    paths=[Path.SPARSE],
    modes=MAIN_MODES,
    needs=[Capability.BAD_INDICES],
    hazard="check every index before any variable or slot is written",
    row=["negative", "past_the_end"],
    basis=Basis.RULE,
)
def test_bad_indices(case: Case, row: str) -> None:
    """A row that does not exist raises an error, and no weight or state has changed."""
    trial = case.inputs.trial([(4, 2), (4, 2)], 2)
    adapter = case.start(trial).advance().adapter
    before = adapter.read() + adapter.state()
    index = -1 if row == "negative" else 4
    rows = np.ones_like(trial.weights[1].start[:2])
    try:
        adapter.step([trial.steps[1][0], SparseGradient(np.array([1, index]), rows)])
    except PortError:
        unchanged = all(map(np.array_equal, before, adapter.read() + adapter.state()))
        require(unchanged, f"index {index} of 4 rows raises, but after state has changed")
    else:
        raise Failure(f"index {index} of 4 rows raises no error")
