"""Gradients that name rows."""

from __future__ import annotations

from optconform.harness import (
    DISTINCT_MODES,
    EVERY_MODE,
    FLOATS,
    MAIN_MODES,
    TWO_SHAPES,
    Basis,
    Capability,
    Case,
    Path,
    SparseGradient,
    check,
    plainest,
)


@check(
    "the sparse update is not the rule's",
    paths=[Path.SPARSE],
    dtypes=FLOATS,
    modes=EVERY_MODE,
    is_basic=True,
    in_full=True,
    quick=plainest,
)
def test_sparse_updates(case: Case) -> None:
    """Unsorted rows that change each step, from none to all, follow one sparse semantics."""
    case.assert_follows_reference(case.inputs.trial(TWO_SHAPES))


@check(
    "repeated indices are not summed",
    paths=[Path.REPEATS],
    dtypes=FLOATS,
    modes=EVERY_MODE,
    is_basic=True,
    in_full=True,
    basis=Basis.LAW,
    quick=plainest,
)
def test_repeated_indices(case: Case) -> None:
    """Rows that share an index act as their sum."""
    case.assert_follows_reference(case.inputs.trial(TWO_SHAPES, 8))


@check(
    "int64 indices go wrong",
    paths=[Path.SPARSE, Path.REPEATS],
    modes=MAIN_MODES,
    index=[Capability.INT64_INDICES],
)
def test_index_types(case: Case, index: Capability) -> None:
    """int64 indices work as the int32 ones of the other checks do."""
    case.assert_follows_reference(case.inputs.trial(steps=8), index=index.value)


@check(
    "many repeated indices are not summed",
    paths=[Path.REPEATS],
    modes=DISTINCT_MODES,
    depends_on=["sizes_and_ranks"],
)
def test_many_repeated_indices(case: Case) -> None:
    """Repeated rows are still summed among thousands of indices, or when one is named often."""
    trial = case.inputs.trial([(1500, 2), (3, 2)], 7)

    def in_sixteenths(_: int, variable: int, g: SparseGradient) -> SparseGradient:
        rows = list(range(len(g.indices))) * 16
        return SparseGradient(g.indices[rows], g.values[rows] / 16) if variable else g

    case.assert_follows_reference(trial.with_gradients(in_sixteenths))


@check(
    "dense and sparse steps do not share their state",
    paths=[Path.SPARSE],
    modes=MAIN_MODES,
    needs=[Capability.DENSE],
)
def test_dense_and_sparse_together(case: Case) -> None:
    """One call mixes both kinds of gradient, and one variable gets both in turn."""
    trial = case.inputs.trial(TWO_SHAPES, 8)
    shapes = [weight.shape for weight in trial.weights]
    case.assert_follows_reference(
        trial.with_gradients(lambda t, i, g: g.to_dense(shapes[i]) if (t + i) % 2 else g)
    )
