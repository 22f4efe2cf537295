"""The formula itself."""

from __future__ import annotations

from optconform.conformance.harness.case import Case
from optconform.conformance.harness.inputs import TWO_SHAPES
from optconform.conformance.harness.matrix import EVERY_MODE, FLOATS, check


@check("the update does not follow the rule", paths=["dense"], dtypes=FLOATS, modes=EVERY_MODE)
def test_dense_updates(case: Case) -> None:
    """Each step is the rule's, on gradients that change sign, shrink and vanish."""
    case.assert_follows_reference(case.inputs.trial(TWO_SHAPES))
