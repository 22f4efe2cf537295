"""Devices, with soft placement off."""

from __future__ import annotations

from optconform.conformance.harness.case import Case
from optconform.conformance.harness.inputs import TWO_SHAPES
from optconform.conformance.harness.matrix import EVERY_MODE, FLOATS, check


def _assert_runs_on(case: Case, device: str) -> None:
    playback = case.assert_follows_reference(case.inputs.trial(TWO_SHAPES, 12), device=device)
    misplaced = playback.run.misplaced()
    case.require(not misplaced, "; ".join(misplaced))


@check("the update goes wrong on a GPU", dtypes=FLOATS, modes=EVERY_MODE)
def test_on_gpu(case: Case) -> None:
    """Variables and slots are on the GPU, and follow the rule there."""
    _assert_runs_on(case, "gpu")


@check("the update goes wrong on a second device", modes=EVERY_MODE, needs=["second_cpu"])
def test_on_second_cpu(case: Case) -> None:
    """With variables on two logical CPUs, slots follow their variable."""
    _assert_runs_on(case, "second_cpu")


@check(
    "an op has no GPU kernel",
    dtypes=FLOATS,
    modes=["session"],
    needs=["graph_ops"],
    hazard="replace the op, or cast to a dtype that it has a GPU kernel for",
)
def test_kernel_audit(case: Case) -> None:
    """TensorFlow registers a GPU kernel for each op of the update. This runs on the CPU."""
    missing = case.start(case.inputs.trial(steps=1)).advance().run.ops_without_gpu_kernel()
    case.require(not missing, f"none is registered for {', '.join(missing)}")
