"""Time optimizers beside stock Adam, in turns, so that the machine's moods cancel in the ratio."""

from __future__ import annotations

import collections
import functools
import gc
import os
import platform
import re
import timeit
from dataclasses import replace
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from ..adapters.calls import one_line
from ..errors import PortError, TargetError
from ..port.loading import load_ports
from ..port.port import Port
from ..port.selection import Selection
from . import WORKLOADS, Workload
from .steps import WAYS, MakeOptimizer, Step, Way, stock_adam, training_step, way_for

# Past RAdam's warm-up, and TensorFlow's own.
_WARM_UP_STEPS = 8
_SECONDS_PER_TURN = 0.02


def interleaved(steps: Sequence[Callable[[], Any]], rounds: int) -> np.ndarray:
    """Return the seconds per call, by round and by step. Each round has a new order."""
    repeats = []
    for step in steps:
        fastest = min(_seconds(step, 1) for _ in range(_WARM_UP_STEPS))
        repeats.append(max(1, round(_SECONDS_PER_TURN / fastest)))
    times, random = np.zeros((rounds, len(steps))), np.random.RandomState(0)
    for row in times:
        for i in random.permutation(len(steps)):
            row[i] = _seconds(steps[i], repeats[i])
    return times


def _seconds(step: Callable[[], Any], repeats: int) -> float:
    return timeit.timeit(step, setup=gc.enable, number=repeats) / repeats


def at_defaults(port: Port) -> MakeOptimizer:
    if "tensorflow" not in port.api.packages:
        raise TargetError(
            f"bench times TensorFlow optimizers, and {port.name} is {port.api.name}'s"
        )
    rule = replace(port.settings, **port.defaults)
    return functools.partial(port.builder.build, rule, port.offer.arguments(rule))


def _attempt(measure: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """Return a measurement or its error, so that an optimizer is still timed on the rest."""
    try:
        return measure(*arguments)
    except Exception as error:
        return {"error": str(error) if isinstance(error, PortError) else one_line(error)}


def bench(
    targets: Sequence[str], selection: Selection, workloads: Sequence[str], rounds: int
) -> dict[str, Any]:
    ports = {port.name: at_defaults(port) for port in load_ports(targets, selection)}
    ways = {name: way_for(make) for name, make in ports.items()}
    # These come first, so that no optimizer's tracing time includes what is loaded on first use.
    stock_anatomy = anatomy(stock_adam)
    anatomies = {name: _attempt(anatomy, make, ways[name]) for name, make in ports.items()}
    timings: dict[str, dict[str, Any]] = {name: {} for name in ports}
    for label in workloads:
        stock = {way: _step(stock_adam, label, way) for way in set(ways.values())}
        for name, make in ports.items():
            way = ways[name]
            timings[name][label] = _attempt(_time, make, label, way, stock[way], rounds)
    return {
        "format": "optconform.bench",
        "version": 1,
        "environment": {
            "python": platform.python_version(),
            "tensorflow": tf.__version__,
            "device": "GPU" if tf.config.experimental.list_logical_devices("GPU") else "CPU",
            "cores": os.cpu_count(),
        },
        "rounds": rounds,
        "stock_per_variable": stock_anatomy,
        "ports": [_port(name, timings[name], anatomies[name]) for name in ports],
    }


def _step(make: MakeOptimizer, label: str, way: Way) -> Callable[[], Any]:
    if label == "training":
        return training_step(make, way)
    return Step(make, WORKLOADS[label], way)


def _time(make: MakeOptimizer, label: str, way: Way, stock: Any, rounds: int) -> dict[str, Any]:
    step = _step(make, label, way)
    own, baseline = interleaved([step, stock], rounds).T
    low, median, high = np.percentile(own / baseline, [25, 50, 75]).tolist()
    timing = {
        "seconds": float(np.median(own)),
        "stock_seconds": float(np.median(baseline)),
        "ratio": median,
        "quartiles": [low, high],
    }
    if isinstance(step, Step):
        timing.update(
            tracing_seconds=step.tracing_seconds, stock_tracing_seconds=stock.tracing_seconds
        )
    return timing


def _port(name: str, timings: dict[str, Any], per_variable: dict[str, Any]) -> dict[str, Any]:
    traced = [timing for timing in timings.values() if "tracing_seconds" in timing]
    own, stock = (
        sum(t[key] for t in traced) for key in ("tracing_seconds", "stock_tracing_seconds")
    )
    why = [] if "error" in per_variable else reasons(per_variable, own / (stock or 1))
    return {"name": name, "workloads": timings, "per_variable": per_variable, "reasons": why}


_FREE = {"Const", "Placeholder", "NoOp", "Identity", "ReadVariableOp", "VarHandleOp", "Switch"}
_BRANCHES = re.compile(r"(Stateless)?(If|Case)|Merge")


def anatomy(make_optimizer: MakeOptimizer, way: Way = WAYS[0]) -> dict[str, float]:
    """Count the ops per variable, from the difference between graphs of four and of eight."""
    few, more = (
        collections.Counter(_kinds(Step(make_optimizer, Workload([(4, 4)] * n), way).ops))
        for n in (4, 8)
    )
    return {kind: (more[kind] - few[kind]) / 4 for kind in ("ops", "scalar_ops", "branches")}


def _kinds(ops: Any) -> Iterator[str]:
    """Yield what each op counts as. Those inside a branch do not count, for only one side runs."""
    for op in (op for op in ops if op.type not in _FREE):
        yield "ops"
        if _BRANCHES.fullmatch(op.type):
            yield "branches"
        elif op.outputs and all(tensor.shape.rank == 0 for tensor in [*op.inputs, *op.outputs]):
            yield "scalar_ops"


def reasons(own: dict[str, float], tracing_ratio: float) -> list[str]:
    """Say what makes a step slow, from its ops per variable and its time to trace."""
    scalars, branches = own["scalar_ops"], own["branches"]
    passes = own["ops"] - scalars - branches
    found = {
        f"{passes:g} ops pass over each variable, where a fused kernel is 1": passes > 1,
        f"{scalars:g} scalar ops are recomputed for each variable": scalars,
        f"{branches:g} branch per variable, where one would do for all": branches,
        f"tracing takes {tracing_ratio:.1f} times as long as stock Adam's": tracing_ratio > 2,
    }
    return [sentence for sentence, holds in found.items() if holds]
