"""The formula itself."""

from __future__ import annotations

from optconform.harness import (
    BASIC_HEADLINES,
    EVERY_MODE,
    FLOATS,
    TWO_SHAPES,
    Case,
    Path,
    check,
)


@check(
    BASIC_HEADLINES[Path.DENSE],
    paths=[Path.DENSE],
    dtypes=FLOATS,
    modes=EVERY_MODE,
    is_basic=True,
)
def test_dense_updates(case: Case) -> None:
    """Each step is the rule's, on gradients that change sign, shrink and vanish."""
    case.assert_follows_reference(case.inputs.trial(TWO_SHAPES))
