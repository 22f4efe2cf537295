"""Sizes, shapes and lists of variables."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from optconform.harness import (
    DISTINCT_MODES,
    FLOATS,
    MAIN_MODES,
    STEP,
    UNLISTED,
    Action,
    Basis,
    ByOwnRun,
    Capability,
    Case,
    Event,
    Failure,
    Inconclusive,
    LawViolated,
    Path,
    Recording,
    Role,
    SparseGradient,
    Trial,
    assert_finite,
    assert_scenario,
    check,
    failure_of,
    has_size_limit,
    is_elementwise,
    newborn,
    plain_and_scheduled,
    plainest,
    require_sound,
    run_with,
    shape_for,
    takes_dtype,
)

from .test_options import assert_gradients_unchanged

# A step's time grows with the list, and the time to compile it grows faster. XLA takes over a
# minute for optax's L-BFGS on 260 weights.
LONG_LIST_PATIENCE = 10
# Around the widths of vector registers, and some that leave a tail after any block size.
SIZES = [(n,) for n in (1, 2, 3, 7, 8, 9, 17, 33, 64, 129, 1031, 4099)]
BATCH_SIZES = (2, 3, 4, 8, 16, 24, 30, 32, 36, 48, 50, 64, 100, 110, 128)
EACH_KERNEL = (Role.USUAL, Role.OWN_KERNELS)
ODD_SHAPES = {"empty": (0,), "scalar": ()}
RANKS = [(), (0,), (3, 0), (1, 1), (5, 5), (3, 515)]
RANKS += [(2, 3, 4), (3, 1, 2, 2), (2, 1, 2, 1, 3), (2, 2, 1, 3, 2, 2)]
# Under a rule over a whole tensor. The bound of a longer sum would be too loose.
MOST_ELEMENTS = 70_000


def _assert_follows_at_length(case: Case, shape: tuple[int, ...], *copies: int) -> None:
    """Assert right steps on variables that each have so many `copies` of the rows of this shape."""
    if not is_elementwise(case.port.settings):
        shapes = [
            (shape[0] * min(count, MOST_ELEMENTS // int(np.prod(shape))), *shape[1:])
            for count in copies
        ]
        case.assert_follows_reference(case.inputs.trial(shapes, case.few_steps))
        if has_size_limit(case.inputs.settings):
            raise Inconclusive("its state grows with a square, so it got only smaller weights")
        return
    # The rows repeat, so that the reference needs to run on only one copy.
    trial = case.inputs.trial([shape] * len(copies), case.few_steps, zeroed_share=1)

    def tiled(i: int, x: Any) -> Any:
        if not isinstance(x, SparseGradient):
            return np.tile(x, (copies[i], *[1] * (x.ndim - 1)))
        offsets = np.arange(copies[i])[:, None] * shape[0]
        return SparseGradient((offsets + x.indices).ravel(), tiled(i, x.values))

    weights = [
        replace(w, start=tiled(i, w.start), zeroed=tiled(i, w.zeroed))
        for i, w in enumerate(trial.weights)
    ]
    long = case.start(
        replace(trial.with_gradients(lambda _, i, g: tiled(i, g)), weights=weights)
    ).finish()

    def folded(pick: Any) -> Recording:
        before, after = (
            [[pick(x.reshape(-1, *shape), axis=0) for x in step] for step in xs]
            for xs in (long.before, long.after)
        )
        return Recording(trial, before, after, long.source)

    case.assert_matches(folded(np.min), folded(np.max))


@check("some sizes or ranks go wrong", modes=[*EACH_KERNEL, Role.TRACED], basis=Basis.STRONGEST)
def test_sizes_and_ranks(case: Case) -> None:
    """Scalars, empty variables, odd lengths and high ranks all step rightly, in one call."""
    case.assert_follows_reference(case.inputs.trial(SIZES + RANKS, case.few_steps))


@check(
    "some sizes go wrong in one dtype",
    dtypes=["float16", "float64"],
    depends_on=["sizes_and_ranks"],
)
def test_sizes_in_other_dtypes(case: Case) -> None:
    """Odd lengths also follow the rule in float16 and float64, whose vectors have other widths."""
    case.assert_follows_reference(case.inputs.trial(SIZES, case.few_steps))


@check("large variables go wrong", modes=DISTINCT_MODES, depends_on=["sizes_and_ranks"])
def test_large_variables(case: Case) -> None:
    """Each of a million elements follows the rule, or of 70,000 if it is over a whole tensor."""
    # A prime period meets every border of a block at another place.
    _assert_follows_at_length(case, (251, 5), 839)


@check(
    "a long list of variables goes wrong",
    paths=[Path.DENSE],
    modes=[Role.USUAL, Role.LIVE],
    patience=LONG_LIST_PATIENCE,
)
def test_many_variables(case: Case) -> None:
    """Each of 260 variables of one shape has its own state, and all share one step count."""
    case.assert_follows_reference(case.inputs.trial([(2,)] * 260, 2))


@check(
    "a kernel goes wrong on its full blocks or at their borders",
    paths=[Path.DENSE],
    dtypes=[*FLOATS, "bfloat16"],
    modes=EACH_KERNEL,
    depends_on=["sizes_and_ranks", "sizes_in_other_dtypes", "large_variables"],
)
def test_vector_blocks(case: Case) -> None:
    """Lengths that fill whole vectors, blocks and chunks follow the rule in every dtype."""
    # A sum of squares over a longer tensor would overflow in float16.
    chunks = (4096, 4097) if is_elementwise(case.port.settings) else ()
    _assert_follows_at_length(case, (16,), 1, 4, 16, 256, *chunks)


@check(
    "an odd variable's place in the list goes wrong",
    paths=[Path.DENSE],
    modes=EACH_KERNEL,
    patience=LONG_LIST_PATIENCE,
    odd=lambda port: (
        [name for name, shape in ODD_SHAPES.items() if shape_for(port.settings, shape) == shape]
        + (["gradientless"] if Capability.MISSING_GRADIENTS in port.api.has else [])
    ),
    depends_on=lambda odd: (
        ["missing_gradients", "missing"] if odd == "gradientless" else ["sizes_and_ranks"]
    ),
)
def test_list_positions(case: Case, odd: str) -> None:
    """An empty, scalar or gradient-less variable may stand at any place in the list."""
    may_batch = Capability.BATCHES in case.port.api.has
    # Every other place is odd. Then only one is: the last of a batch of any usual size.
    lengths, sizes = ((131, 131), BATCH_SIZES) if may_batch else ((3, 39), ())
    lists = [(length, range(first, length, 2), 2) for first, length in enumerate(lengths)]
    lists += [(size + more, range(size - 1, size), 1) for size in sizes for more in (0, 1)]
    # Each place has a usual variable and an odd one to choose from.
    shapes = [(2,), ODD_SHAPES.get(odd, (2,))] * max(lengths)
    stock = case.inputs.trial(shapes, 2, zeroed_share=0)
    for count, places, steps in lists:
        chosen = [2 * i + (i in places) for i in range(count)]
        trial = Trial(
            stock.settings,
            [stock.weights[i] for i in chosen],
            [[step[i] for i in chosen] for step in stock.steps[:steps]],
        )
        if odd == "gradientless":
            trial = trial.with_gradients(lambda _, i, g: None if i in places else g)  # noqa: B023
        case.assert_follows_reference(trial)


@check(
    "variables of several dtypes in one call go wrong",
    modes=MAIN_MODES,
    settings=plain_and_scheduled,
)
def test_mixed_dtypes(case: Case) -> None:
    """Each variable gets its own precision, and the step advances once."""
    port = case.port
    # Without a rule, or on plain arrays, the first step may refuse a dtype.
    optional = port.api.unpromised_dtypes if port.rule_name else ("float16", "float64")
    dtypes = [
        x
        for x in ("float16", "float32", "float64", "float32")
        if (x not in optional or takes_dtype(port, x, case.path))
        and not replace(case.plan, dtype=x).obstacle
    ]
    narrowest = case.settings_for(dtypes[0])
    trial = case.inputs.trial([(4, 2)] * len(dtypes), 8, dtypes=dtypes, **narrowest)
    case.assert_follows_reference(trial)


@check(
    "variables of unknown shape go wrong",
    modes=[Role.DEFERRED],
    needs=[Capability.UNKNOWN_SHAPES],
    hazard_if_raises="make slots from the variable's value, and not from its static shape",
)
def test_unknown_shapes(case: Case) -> None:
    """Variables that were made with `validate_shape=False` follow the rule."""
    trial = case.inputs.trial(steps=case.few_steps)
    case.assert_follows_reference(trial, through={Capability.UNKNOWN_SHAPES})


@check("variables with one name share state", modes=DISTINCT_MODES)
def test_twin_names(case: Case) -> None:
    """Two variables of the same name and shape are still two variables."""
    case.assert_follows_reference(case.inputs.trial([(4, 2)] * 2, 8, names=["twin"] * 2))


@check(
    "a gradient of None goes wrong",
    modes=MAIN_MODES,
    needs=[Capability.MISSING_GRADIENTS],
    basis=Basis.LAW,
    quick=plainest,
)
def test_missing_gradients(case: Case) -> None:
    """A variable without a gradient stays as it is, and the others go on."""
    gap = Event(Action.PARTIAL_STEP)
    scenario = STEP, STEP, STEP, gap, STEP, gap, STEP, gap, gap, STEP, STEP
    assert_scenario(case.plan, newborn(case, scenario), scenario)


@check(
    "state does not follow its variable",
    modes=MAIN_MODES,
    needs=[Capability.MISSING_GRADIENTS],
    depends_on=["missing_gradients"],
)
def test_changing_variable_lists(case: Case) -> None:
    """State belongs to a variable, not to its place in the list: [a, b], [b], [b, c]."""
    trial = case.inputs.trial([(4, 2)] * 3, 10)
    listed = [(0, 1), (0, 1), (1,), (1, 2)]
    case.assert_follows_reference(
        trial.with_gradients(lambda t, i, g: g if i in listed[t % 4] else UNLISTED)
    )


@check(
    "a step keeps its gradients as state",
    paths=[Path.DENSE, Path.SPARSE, Path.REPEATS],
    modes=[Role.UNTRACED],
    needs=[Capability.MUTABLE_GRADIENTS],
    basis=Basis.LAW,
)
def test_gradients_are_left_alone(case: Case) -> None:
    """A step keeps no gradient as its state. Writing to one is a hazard."""
    trial = case.inputs.trial(steps=7)
    if Capability.REUSED_GRADIENTS in case.port.api.has:
        reusing = case.start(trial)
        for _ in trial.steps:
            reusing.advance().do("overwrite_gradients")
        oracle = ByOwnRun(case.port, case.mode, is_exact=True)
        if failure_of(lambda: oracle.assert_matches(reusing.recording, run_with())):
            raise Failure(
                "it keeps a gradient without copying it, so zeroing that in place changes "
                "later steps"
            )
    assert_gradients_unchanged(case.start(trial, through={Capability.MUTABLE_GRADIENTS}))


@check(
    "a weight without a gradient goes wrong",
    depends_on=["missing_gradients"],
    modes=DISTINCT_MODES,
    needs=[Capability.MISSING_GRADIENTS],
    basis=Basis.STRONGEST,
    aliases={"weight_without_gradient": lambda plan: plan.path is Path.DENSE},
)
def test_other_variables_are_left_alone(case: Case) -> None:
    """A weight that is frozen or has no gradient stays.

    One that has its first late stays finite.
    """
    trial = case.inputs.trial([(8, 4), (8, 4), (7,)], case.steps(8), zeroed_share=0)
    require_sound(case.start(trial).finish())
    for idle, missing in enumerate([None, UNLISTED]):
        training = case.start(trial.with_gradients(lambda _, i, g: missing if i == idle else g))  # noqa: B023
        # It must stay where its constructor has put it.
        start, recording = training.adapter.read()[idle], require_sound(training.finish())
        gap = np.abs(recording.latest[idle] - start).max()
        if gap:
            claim = f"np.allclose(a[{idle}], WEIGHTS[{idle}], 1e-7, 0)"
            raise LawViolated(
                f"{trial.weights[idle].name} has moved by {gap:.3g}", claim, recording
            )
        case.assert_matches(recording)
    late = trial.with_gradients(lambda t, i, g: None if i == 0 and t < 3 else g)
    assert_finite(case.start(late).finish(), "if its first gradient comes late")
