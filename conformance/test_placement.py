"""Devices, with soft placement off."""

from __future__ import annotations

from dataclasses import replace

from optconform.harness import (
    EVERY_MODE,
    FLOATS,
    NO_KERNEL,
    TWO_SHAPES,
    WEIGHT_LISTS,
    Basis,
    Capability,
    Case,
    Path,
    Role,
    Setup,
    assert_all,
    check,
    needs,
    plainest,
    require,
    run_with,
)


def _assert_runs_on(case: Case, device: Capability) -> None:
    training = case.start(case.inputs.trial(TWO_SHAPES, 12), device=device)
    recording, misplaced = training.finish(), training.adapter.misplaced()
    assert_all(
        [
            lambda: case.assert_matches(recording),
            lambda: require(not misplaced, "; ".join(misplaced)),
        ],
        needs_each=True,
    )


@check(
    "the update goes wrong on a GPU",
    dtypes=FLOATS,
    modes=EVERY_MODE,
    needs=[Capability.GPU],
    in_full=True,
)
def test_on_gpu(case: Case) -> None:
    """Variables and slots are on the GPU, and follow the rule there."""
    _assert_runs_on(case, Capability.GPU)


@check(
    "the update does not stay on the device",
    paths=[Path.DENSE],
    modes=EVERY_MODE,
    needs=[Capability.DEVICE],
    basis=Basis.LAW,
    quick=plainest,
)
def test_stays_on_the_device(case: Case) -> None:
    """With `--device`, the weights and the slots are still there after some steps."""
    trial = case.inputs.trial(TWO_SHAPES, case.few_steps)
    misplaced = case.start(trial, device=Capability.DEVICE).advance(2).adapter.misplaced()
    require(not misplaced, "; ".join(misplaced))


@check(
    "it takes other steps on the device than on a CPU",
    paths=[Path.DENSE],
    modes=[Role.DISTINCT],
    needs=[Capability.DEVICE],
    basis=Basis.LAW,
    as_given=True,
    weights=list(WEIGHT_LISTS),
)
def test_steps_as_on_a_cpu(case: Case, weights: str) -> None:
    """With `--device`, each mode takes the steps that the same optimizer takes on a CPU."""
    trial = case.inputs.trial(WEIGHT_LISTS[weights], case.steps(12))
    on_the_cpu = case.port.try_record(
        replace(trial, steps=trial.steps[:1]), Setup(case.port.api.usual_mode, place="cpu")
    )
    needs(on_the_cpu, "a step on a CPU")
    case.assert_matches(
        case.start(trial).finish(), baseline=run_with(mode=case.port.api.usual_mode, place="cpu")
    )


@check("the update goes wrong on a second device", modes=EVERY_MODE, needs=[Capability.SECOND_CPU])
def test_on_second_cpu(case: Case) -> None:
    """With variables on two logical CPUs, slots follow their variable."""
    _assert_runs_on(case, Capability.SECOND_CPU)


@check(
    NO_KERNEL[0],
    dtypes=FLOATS,
    modes=[Role.DEFERRED],
    needs=[Capability.GRAPH_OPS],
    hazard=NO_KERNEL[1],
)
def test_kernel_audit(case: Case) -> None:
    """The framework has a GPU kernel for each op of the update. This runs on the CPU."""
    # An optimizer may choose its ops by the variable's device.
    training = case.start(case.inputs.trial(steps=1), as_for_gpu=True).advance()
    missing = training.adapter.ops_without_gpu_kernel()
    require(not missing, f"none is registered for {', '.join(missing)}")
