"""Gradients that name rows."""

from __future__ import annotations

from optconform.conformance.harness.case import Case
from optconform.conformance.harness.inputs import TWO_SHAPES
from optconform.conformance.harness.matrix import (
    DISTINCT_MODES,
    EVERY_MODE,
    FLOATS,
    MAIN_MODES,
    check,
)
from optconform.reference import SparseGradient


@check("the sparse update is not the rule's", paths=["sparse"], dtypes=FLOATS, modes=EVERY_MODE)
def test_sparse_updates(case: Case) -> None:
    """Unsorted rows that change each step, from none to all, follow one sparse semantics."""
    case.assert_follows_reference(case.inputs.trial(TWO_SHAPES))


@check("repeated indices are not summed", paths=["repeats"], dtypes=FLOATS, modes=EVERY_MODE)
def test_repeated_indices(case: Case) -> None:
    """Rows that share an index act as their sum."""
    case.assert_follows_reference(case.inputs.trial(TWO_SHAPES, 8))


@check(
    "int64 indices go wrong",
    paths=["sparse", "repeats"],
    dtypes=FLOATS,
    modes=MAIN_MODES,
    index=["int64"],
)
def test_index_types(case: Case, index: str) -> None:
    """int64 indices work as the int32 ones of the other checks do."""
    case.assert_follows_reference(case.inputs.trial(steps=8), index=index)


@check("many repeated indices are not summed", paths=["repeats"], modes=DISTINCT_MODES)
def test_many_repeated_indices(case: Case) -> None:
    """So they do among thousands of indices, and when one row is named many times."""
    trial = case.inputs.trial([(1500, 2), (3, 2)], 7)

    def in_sixteenths(_: int, variable: int, g: SparseGradient) -> SparseGradient:
        rows = list(range(len(g.indices))) * 16
        return SparseGradient(g.indices[rows], g.values[rows] / 16) if variable else g

    case.assert_follows_reference(trial.with_gradients(in_sixteenths))


@check(
    "dense and sparse steps do not share their state",
    paths=["sparse"],
    modes=MAIN_MODES,
    needs=["dense"],
)
def test_dense_and_sparse_together(case: Case) -> None:
    """One call mixes both kinds of gradient, and one variable gets both in turn."""
    trial = case.inputs.trial(TWO_SHAPES, 8)
    shapes = [weight.shape for weight in trial.weights]
    case.assert_follows_reference(
        trial.with_gradients(lambda t, i, g: g.to_dense(shapes[i]) if (t + i) % 2 else g)
    )
