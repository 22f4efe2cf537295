"""Sharding changes no step. These run with `--ranks`, for an optimizer with or without a rule."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, Iterator, Sequence

import numpy as np

from optconform.harness import (
    FORMATS,
    QUANTIZED_STATE,
    RANKS,
    Basis,
    ByOwnRun,
    Capability,
    Case,
    Engine,
    Exchange,
    Failure,
    Inconclusive,
    Path,
    Port,
    Recording,
    Role,
    RunsDiffer,
    Setup,
    Sharding,
    Trial,
    are_equal,
    cached,
    check,
    each_other,
    exchange_of,
    failure_of,
    is_quantized,
    is_switch,
    needs,
    plainest,
    record_on_ranks,
    trial_for_ranks,
)

LAW: dict[str, Any] = {"basis": Basis.LAW, "paths": [Path.DENSE]}
ROWS, COLUMNS, REPLICAS = (0,), (-1,), (None,)
# The most that gradients which were rounded to bfloat16 change a run, as a share of its steps.
_SENT_IN_16_BITS = 2 * FORMATS["bfloat16"].unit


def _placements(ranks: int) -> dict[str, Sequence[tuple[tuple[int, ...], Any]]]:
    """Return some weights and how they are split, by the name of that placement."""
    even, odd, long = 4 * ranks, 4 * ranks + 1, -(-128 // ranks) * ranks
    matrix, vector, kernel = (even, 6 * ranks), (even,), (even, 2 * ranks, 3, 3)
    found: dict[str, Sequence[tuple[tuple[int, ...], Any]]] = {
        "rows": [(matrix, ROWS), (vector, COLUMNS), (kernel, ROWS)],
        "columns": [(matrix, COLUMNS), (kernel, (1,))],
        "uneven": [((odd, 7), ROWS), ((odd,), COLUMNS), ((7, odd), COLUMNS)],
        "empty": [((1, 7), ROWS), (matrix, ROWS), ((1,), COLUMNS)],
        "mixed": [(matrix, ROWS), (vector, REPLICAS), (matrix, COLUMNS), (matrix, REPLICAS)],
        "partly": [(matrix, ROWS), (vector, None), (matrix, None)],
        # Factored state starts at 128 a side.
        "large": [((long + ranks, long), ROWS), ((long, long + ranks), COLUMNS)],
    }
    if ranks >= 4 and ranks % 2 == 0:
        found["grid"] = [(matrix, (0, -1)), (matrix, (None, 0)), (vector, (-1, -1))]
    return found


def _each_option(port: Port) -> list[dict[str, Any]]:
    """Return nothing, then each option of its rule, or without one each of its switches."""
    switches = [] if port.rule_name else each_other(port.settings)
    return [
        {},
        *({"options": (option,)} for option in port.offer.optional),
        *({"setting": x} for x in switches if is_switch(port.settings, x)),
    ]


def _each_placement(port: Port) -> Iterator[dict[str, Any]]:
    """Yield all in the usual mode, and a few in the other modes and under each option."""
    if port.hardware.ranks:
        others = [x for x in port.api.modes_for([Role.DISTINCT]) if x is not port.api.usual_mode]
        yield from ({"placement": name} for name in _placements(port.hardware.ranks))
        yield from (
            {"placement": name, "mode": mode} for mode in others for name in ("mixed", "uneven")
        )
        yield from ({"placement": "rows", **x} for x in _each_option(port) if x)


def _placed(case: Case, weights: Sequence[Any] | str, **how: Any) -> tuple[Trial, Sharding]:
    """Draw a trial on these shapes with their splits, or on a named placement."""
    ranks = case.port.hardware.ranks or 1
    shapes, splits = zip(*(_placements(ranks)[weights] if isinstance(weights, str) else weights))
    mesh = (2, ranks // 2) if any(split and len(split) == 2 for split in splits) else (ranks,)
    return trial_for_ranks(case.port, case.setting, shapes, case.dtype, case.seed, 6), replace(
        Sharding(mesh, splits), **how
    )


def _whole_on_each_rank(case: Case, **how: Any) -> tuple[Trial, Sharding]:
    """Draw enough ordinary weights for each rank to own some."""
    shapes = exchange_of(case.port, case.setting)[1] * -(-(case.port.hardware.ranks or 1) // 2)
    return _placed(case, [(shape, None) for shape in shapes], **how)


def _record(case: Case, trial: Trial, sharding: Sharding, *resuming: Any) -> Recording:
    """Run a trial on the ranks, and assert that all of them end up with the same weights."""
    first, *others = record_on_ranks(case.port, trial, case.mode, sharding, *resuming)
    for view, step, i in itertools.product(
        others, range(len(trial.steps)), range(len(trial.weights))
    ):
        if not are_equal(view.after[step][i], first.after[step][i]):
            drift = RunsDiffer(view, first, i, step)
            drift.twin_name, drift.cause = "on rank 0", None
            raise drift.labelled("replicas of a weight drift apart")
    return first


def _assert_like_unsharded(case: Case, recording: Recording, sharding: Sharding) -> None:
    trial = recording.trial
    exact = [
        i
        for i, x in enumerate(trial.weights)
        if not is_quantized(case.port.having(()), case.mode, x.shape)
    ]
    try:
        if exact:
            ByOwnRun(case.port, case.mode, reorders=True, variables=exact).assert_matches(recording)
    except RunsDiffer as difference:
        difference.twin_name = "without shards"
        if any(sharding.splits) and _steps_as_if_alone(case, difference, sharding):
            difference.cause = (
                "each rank takes the norms, or other statistics, of its own shard for the weight's"
            )
        raise
    if len(exact) < len(trial.weights):
        raise Inconclusive("its blocks move with the shards", QUANTIZED_STATE)


def _steps_as_if_alone(case: Case, difference: RunsDiffer, sharding: Sharding) -> bool:
    """Whether the first rank's steps are those of an optimizer that has only its pieces."""
    trial, i = difference.recording.trial, difference.variable
    pieces = [next(sharding.pieces(k, weight.shape)) for k, weight in enumerate(trial.weights)]
    weights = [
        replace(w, start=w.start[x], zeroed=w.zeroed[x]) for w, x in zip(trial.weights, pieces)
    ]
    alone = case.port.try_record(
        replace(trial.with_gradients(lambda _, k, g: g[pieces[k]]), weights=weights),
        Setup(case.mode),
    )
    ours, whole = (
        x.moves(i)[(slice(None), *pieces[i])] for x in (difference.recording, difference.twin)
    )
    return bool(
        alone and np.linalg.norm(ours - alone.moves(i)) < 0.1 * np.linalg.norm(ours - whole)
    )


@cached
def _failure_on_shards(port: Port) -> Failure | None:
    """Try one step on shards. An optimizer that distributes itself may hang there, at a cost."""
    shapes, splits = zip(*_placements(2)["rows"])
    trial = trial_for_ranks(port, None, shapes, "float32", "exchange", 1)
    return failure_of(
        lambda: record_on_ranks(port, trial, port.api.usual_mode, Sharding((2,), splits))
    )


def _assert_changes_no_step(case: Case, trial: Trial, sharding: Sharding) -> None:
    # What it raises without shards is no refusal of the shards.
    case.start(trial).advance(case.steps(1))
    exchange, _ = exchange_of(case.port, case.setting)
    is_exposed = exchange is not Exchange.NOTHING and any(sharding.splits)
    failure = is_exposed and _failure_on_shards(case.port.having(()))
    if failure:
        raise Failure(f"{failure.headline}: {failure}").labelled(
            "it distributes itself, and breaks down on sharded weights",
            "refuse a DTensor in the constructor",
        )
    recording = _record(case, trial, sharding)
    if exchange is not Exchange.GRADIENTS:
        return _assert_like_unsharded(case, recording, sharding)
    summed = replace(recording, trial=trial.with_gradients(lambda _, __, g: sharding.ranks * g))
    differences = []
    for name, each in [("mean", recording), ("sum", summed)]:
        try:
            return _assert_like_unsharded(case, each, sharding)
        except RunsDiffer as difference:
            difference.twin_name = f"a single process on the gradients' {name}"
            differences.append(difference)
    nearest = min(differences, key=lambda x: x.size)
    if nearest.size < _SENT_IN_16_BITS:
        raise nearest.labelled(
            "its steps on several ranks have only the accuracy of 16 bits",
            "reduce the gradients in float32, unless you mean to compress them",
        )
    raise nearest


@check(
    "sharding changes the steps",
    needs=[Capability.SHARDS],
    combinations=_each_placement,
    placement=(),
    quick=lambda plan: plainest(plan) and plan.own_axes == ["mixed"],
    **LAW,
)
def test_sharded_steps(case: Case, placement: str) -> None:
    """Even, uneven and empty shards on each axis, and mixed ones, take the unsharded steps."""
    _assert_changes_no_step(case, *_placed(case, placement))


@check(
    "sharding changes the steps",
    needs=[Capability.SHARDS, Capability.SHARDED_MODEL],
    depends_on=["sharded_steps"],
    **LAW,
)
def test_sharded_model(case: Case) -> None:
    """So do the weights of a model that the framework shards, with a real backward pass."""
    _assert_changes_no_step(case, *_placed(case, "rows", splits=[ROWS] * 3, engine=Engine.MODEL))


def _other_counts(port: Port) -> list[str]:
    """Return one, and another number of ranks that needs no more cards, if there is one."""
    ranks, has_cards = port.hardware.ranks, bool(port.hardware.device)
    counts = (3 if ranks == 2 and not has_cards else ranks - 1, 1) if ranks else ()
    return [f"on_{count}" for count in dict.fromkeys(counts)]


@check(
    "a checkpoint does not resume on another number of ranks",
    needs=[Capability.SHARDS],
    resumed=_other_counts,
    depends_on=["sharded_steps", "checkpoint_resume"],
    **LAW,
)
def test_sharded_resume(case: Case, resumed: str) -> None:
    """A checkpoint of the shards resumes on another number of ranks, and on one."""
    count = int(resumed.partition("_")[2])
    # These shards are even on both numbers of ranks.
    trial, sharding = _placed(
        case, _placements((case.port.hardware.ranks or 1) * count)["rows"][:2]
    )
    case.port.api.team_class.require_devices(case.port.hardware.device, count)
    _assert_changes_no_step(case, trial, sharding)

    def resume(before: Sharding, after: Sharding) -> None:
        folder = case.new_folder()
        first = _record(case, replace(trial, steps=trial.steps[: case.steps(3)]), before, folder)
        _assert_like_unsharded(
            case, _record(case, trial, after, folder, replace(first, trial=trial)), after
        )

    try:
        resume(sharding, replace(sharding, mesh=(count,)))
    except Failure as failure:
        whole = Sharding((1,), [None] * len(trial.weights))
        plain = failure_of(lambda: resume(whole, whole))
        if plain:
            remedy = (
                "keep all state under each weight, and make all of it in a step at a learning "
                "rate of 0"
            )
            raise plain.labelled(
                "a distributed checkpoint does not resume it, even without shards", remedy
            ) from None
        raise failure.labelled(case.plan.check.headline) from None


@check(
    "sharding changes the steps", needs=[Capability.REPLICAS], depends_on=["sharded_steps"], **LAW
)
def test_replicated_weights(case: Case) -> None:
    """Weights that the mesh replicates take the unsharded steps, and their copies stay equal."""
    _assert_changes_no_step(case, *_placed(case, "rows", splits=[REPLICAS] * 3))


@check(
    "sharding changes the steps", needs=[Capability.PROCESSES], depends_on=["sharded_steps"], **LAW
)
def test_whole_on_each_rank(case: Case) -> None:
    """Ranks that each hold all the weights take the steps of a single one, and stay equal."""
    _assert_changes_no_step(case, *_whole_on_each_rank(case))


@check(
    "it does not take the steps of a single process",
    needs=[Capability.PROCESSES],
    combinations=_each_option,
    depends_on=["whole_on_each_rank"],
    evidence_for=RANKS,
    **LAW,
)
def test_own_collectives(case: Case) -> dict[str, float]:
    """One that reduces gradients itself takes the steps of their mean, or of their sum."""
    exchange, _ = exchange_of(case.port, case.setting)
    needs(exchange is not Exchange.NOTHING, "exchanging gradients or steps by itself")
    trial, sharding = _whole_on_each_rank(case)
    if exchange is Exchange.GRADIENTS:
        # The factors have a mean of 1, and differ in size and sign.
        spreads = [case.inputs.signed(0.5, 3, weight.shape) for weight in trial.weights]
        offsets = np.linspace(-1, 1, sharding.ranks)
        sharding = replace(sharding, factors=[[1 + k * x for x in spreads] for k in offsets])
    try:
        _assert_changes_no_step(case, trial, sharding)
    except RunsDiffer as difference:
        if sharding.factors:
            difference.cause = (
                "the ranks got different gradients, and it does not reduce all of them before it "
                "uses them. If that is on purpose, pass --unsupported own_collectives"
            )
        raise
    return {"reduces_gradients": float(exchange is Exchange.GRADIENTS)}


@check(
    "replicas drift apart if their generators are seeded apart",
    needs=[Capability.PROCESSES],
    dtypes=["float32", "bfloat16"],
    depends_on=["whole_on_each_rank"],
    **LAW,
)
def test_replicas_seeded_apart(case: Case) -> None:
    """Replicas stay equal, though each rank has its own seed. If not, that is a hazard."""
    trial, sharding = _whole_on_each_rank(case, is_seeded_apart=True)
    case.start(trial).advance(case.steps(1))
    try:
        _record(case, trial, sharding)
    except RunsDiffer as difference:
        # A rank that raises, crashes or hangs is still a fault.
        remedy = "draw from a generator of its own, seeded alike on each rank"
        raise difference.labelled(case.plan.check.headline, remedy) from None


@check(
    "its steps change if each rank owns some weights",
    needs=[Capability.PROCESSES],
    depends_on=["whole_on_each_rank"],
    **LAW,
)
def test_partitioned_state(case: Case) -> None:
    """Under `ZeroRedundancyOptimizer`, it takes the same steps. If not, that is a hazard."""
    needs(
        exchange_of(case.port, None)[0] is Exchange.NOTHING,
        "such a wrapper, as it distributes itself",
    )
    try:
        _assert_changes_no_step(case, *_whole_on_each_rank(case, engine=Engine.PARTITION))
    except Failure as failure:
        remedy = "it couples its weights, so sum over the ranks, or keep it out of such a wrapper"
        is_different = isinstance(failure, RunsDiffer)
        headline = (
            case.plan.check.headline
            if is_different
            else "it breaks down if each rank owns some weights"
        )
        raise failure.labelled(headline, remedy) from None
