"""Sharding changes no step. These run with `--ranks`, for a port with or without a rule."""

from __future__ import annotations

from typing import Any

from optconform.harness import Basis, Capability, Case, Engine, Path, check, shards

LAW: dict[str, Any] = {"basis": Basis.LAW, "paths": [Path.DENSE]}


@check(
    "sharding changes the steps",
    needs=[Capability.SHARDS],
    combinations=shards.each_placement,
    placement=(),
    **LAW,
)
def test_sharded_steps(case: Case, placement: str) -> None:
    """Even, uneven and empty shards on each axis, and mixed ones, take the unsharded steps."""
    shards.assert_changes_no_step(case, *shards.laid_out(case, placement))


@check("sharding changes the steps", needs=[Capability.SHARDS, Capability.SHARDED_MODEL], **LAW)
def test_sharded_model(case: Case) -> None:
    """So do the weights of a model that the framework shards, with a real backward pass."""
    shards.assert_changes_no_step(case, *shards.in_a_model(case))


@check(
    "a checkpoint does not resume on another number of ranks",
    needs=[Capability.SHARDS],
    resumed=shards.other_counts,
    **LAW,
)
def test_sharded_resume(case: Case, resumed: str) -> None:
    """A checkpoint of the shards resumes on another number of ranks, and on one."""
    shards.assert_resumes(case, int(resumed.partition("_")[2]))


@check("sharding changes the steps", needs=[Capability.REPLICAS], **LAW)
def test_replicated_weights(case: Case) -> None:
    """Weights that the mesh replicates take the unsharded steps, and their copies stay equal."""
    shards.assert_changes_no_step(case, *shards.replicated(case))


@check("sharding changes the steps", needs=[Capability.PROCESSES], **LAW)
def test_whole_on_each_rank(case: Case) -> None:
    """Ranks that each hold all the weights take the steps of a single one, and stay equal."""
    shards.assert_changes_no_step(case, *shards.whole_on_each_rank(case))


@check(
    "replicas drift apart if their generators are seeded apart",
    needs=[Capability.PROCESSES],
    dtypes=["float32", "bfloat16"],
    **LAW,
)
def test_replicas_seeded_apart(case: Case) -> None:
    """Replicas stay equal, though each rank has its own seed. If not, that is a hazard."""
    with shards.as_hazard(case, "draw from a generator of its own, seeded alike on each rank"):
        shards.assert_stay_equal(case, *shards.whole_on_each_rank(case, is_seeded_apart=True))


@check("its steps change if each rank owns some weights", needs=[Capability.PROCESSES], **LAW)
def test_partitioned_state(case: Case) -> None:
    """Under `ZeroRedundancyOptimizer`, it takes the same steps. If not, that is a hazard."""
    remedy = "it couples its weights, so sum over the ranks, or keep it out of such a wrapper"
    with shards.as_hazard(case, remedy):
        shards.assert_changes_no_step(
            case, *shards.whole_on_each_rank(case, engine=Engine.PARTITION)
        )
