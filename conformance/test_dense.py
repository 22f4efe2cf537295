"""The formula itself."""

from __future__ import annotations

from optconform.harness import ESSENTIAL, EVERY_MODE, FLOATS, TWO_SHAPES, Case, Path, check


@check(
    "the update does not follow the rule",
    paths=[Path.DENSE],
    dtypes=FLOATS,
    modes=EVERY_MODE,
    is_basic=True,
    in_full=True,
    evidence_for=ESSENTIAL,
)
def test_dense_updates(case: Case) -> None:
    """Each step is the rule's, on gradients that change sign, shrink and vanish."""
    case.assert_follows_reference(case.inputs.trial(TWO_SHAPES))
