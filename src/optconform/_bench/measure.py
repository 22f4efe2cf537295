"""Time ports beside stock Adam, in turns, so that the machine's moods cancel in the ratio."""

from __future__ import annotations

import functools
import os
import platform
import time
from dataclasses import replace
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf

from optconform.adapters.calls import PortError
from optconform.analysis.errors import TargetError
from optconform.ports import blame
from optconform.ports.port import Port
from optconform.ports.selection import Selection
from optconform.ports.targets import load_ports

from . import anatomy, training
from .steps import MakeOptimizer, Step, stock_adam, way_for
from .ways import Way
from .workloads import WORKLOADS

# Past RAdam's warm-up, and TensorFlow's own.
_WARM_UP_STEPS = 8
_SECONDS_PER_TURN = 0.02


def interleaved(steps: Sequence[Callable[[], Any]], rounds: int) -> np.ndarray:
    """Seconds per call, by round and by step. Each round takes them in a new order."""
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
    started = time.perf_counter()
    for _ in range(repeats):
        step()
    return (time.perf_counter() - started) / repeats


def _against_stock(
    step: Callable[[], Any], stock: Callable[[], Any], rounds: int
) -> dict[str, Any]:
    own, baseline = interleaved([step, stock], rounds).T
    low, median, high = np.percentile(own / baseline, [25, 50, 75]).tolist()
    return {
        "seconds": float(np.median(own)),
        "stock_seconds": float(np.median(baseline)),
        "ratio": median,
        "quartiles": [low, high],
    }


def at_defaults(port: Port) -> MakeOptimizer:
    if "tensorflow" not in port.api.packages:
        raise TargetError(
            f"bench times TensorFlow optimizers, and {port.name} is {port.api.name}'s"
        )
    rule = replace(port.settings, **port.defaults)
    return functools.partial(port.builder.build, rule, port.offer.arguments(rule))


def _attempt(measure: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """A port that lacks one dtype or path is still timed on the others."""
    try:
        return measure(*arguments)
    except Exception as error:
        return {"error": blame.one_line(error.error if isinstance(error, PortError) else error)}


def bench(
    targets: Sequence[str], selection: Selection, workloads: Sequence[str], rounds: int
) -> dict[str, Any]:
    ports = {port.name: at_defaults(port) for port in load_ports(targets, selection)}
    ways = {name: way_for(make) for name, make in ports.items()}
    # These come first, so that no port's tracing time includes what is loaded on first use.
    stock_anatomy = anatomy.anatomy(stock_adam)
    anatomies = {name: _attempt(anatomy.anatomy, make, ways[name]) for name, make in ports.items()}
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
        return training.training_step(make, way)
    return Step(make, WORKLOADS[label], way)


def _time(make: MakeOptimizer, label: str, way: Way, stock: Any, rounds: int) -> dict[str, Any]:
    step = _step(make, label, way)
    timing = _against_stock(step, stock, rounds)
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
    reasons = [] if "error" in per_variable else anatomy.reasons(per_variable, own / (stock or 1))
    return {"name": name, "workloads": timings, "per_variable": per_variable, "reasons": reasons}
