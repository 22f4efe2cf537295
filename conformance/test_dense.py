"""The formula itself."""

from __future__ import annotations

from optconform.harness import (
    ESSENTIAL,
    EVERY_MODE,
    FLOATS,
    TWO_SHAPES,
    Basis,
    Case,
    Path,
    Role,
    check,
)


@check(
    "the update does not follow the rule",
    paths=[Path.DENSE],
    dtypes=FLOATS,
    modes=EVERY_MODE,
    is_basic=True,
    in_full=True,
    basis=Basis.STRONGEST,
    aliases={"fast_paths": lambda plan: not plan.is_usual_mode and plan.dtype == "float32"},
    quick=lambda plan: (
        plan.dtype == "float32"
        and bool(plan.mode.roles & {Role.DISTINCT, Role.UNTRACED, Role.TRACED})
    ),
    evidence_for=ESSENTIAL,
)
def test_dense_updates(case: Case) -> None:
    """Each step is right in each mode and dtype, on gradients that change sign and shrink."""
    case.assert_follows_reference(case.inputs.trial(TWO_SHAPES, max(20, case.steps(12))))
