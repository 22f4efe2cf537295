"""What one more variable adds to a step's graph, which is why a port is fast or slow."""

from __future__ import annotations

import collections
import re
from typing import Any, Iterator

from .steps import MakeOptimizer, Step
from .ways import WAYS, Way
from .workloads import Workload

_FREE = {"Const", "Placeholder", "NoOp", "Identity", "ReadVariableOp", "VarHandleOp", "Switch"}
_BRANCHES = re.compile(r"(Stateless)?(If|Case)|Merge")


def anatomy(make_optimizer: MakeOptimizer, way: Way = WAYS[0]) -> dict[str, float]:
    """Ops per variable, by the difference between graphs of four variables and of eight."""
    few, more = (
        collections.Counter(_kinds(Step(make_optimizer, Workload([(4, 4)] * n), way).ops))
        for n in (4, 8)
    )
    return {kind: (more[kind] - few[kind]) / 4 for kind in ("ops", "scalar_ops", "branches")}


def _kinds(ops: Any) -> Iterator[str]:
    """Ops inside a function's branch are not counted, for only one side runs."""
    for op in ops:
        if op.type in _FREE:
            continue
        yield "ops"
        if _BRANCHES.fullmatch(op.type):
            yield "branches"
        elif op.outputs and all(tensor.shape.rank == 0 for tensor in [*op.inputs, *op.outputs]):
            yield "scalar_ops"


def reasons(own: dict[str, float], tracing_ratio: float) -> list[str]:
    found = []
    passes = own["ops"] - own["scalar_ops"] - own["branches"]
    if passes > 1:
        found.append(f"{passes:g} ops pass over each variable, where a fused kernel is 1")
    if own["scalar_ops"]:
        found.append(f"{own['scalar_ops']:g} scalar ops are recomputed for each variable")
    if own["branches"]:
        found.append(f"{own['branches']:g} branch per variable, where one would do for all")
    if tracing_ratio > 2:
        found.append(f"tracing takes {tracing_ratio:.1f} times as long as stock Adam's")
    return found
