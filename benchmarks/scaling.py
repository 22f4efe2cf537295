"""How fused RAdam grows with ten times the size, on Linux: python benchmarks/scaling.py"""

from __future__ import annotations

import multiprocessing
import os
from pathlib import Path
from typing import Any

import numpy as np

from optconform._bench import Workload

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from optconform._bench.measure import interleaved
from optconform._bench.steps import Step, stock_adam
from optconform.implementations.fused import v1

ROUNDS = 20
MILLION = (1000, 1000)

# The smaller weights already overflow the processor's caches, which would otherwise flatter them.
WEIGHTS = Workload([MILLION] * 10), Workload([(10_000, 1000)] * 10)
VARIABLES = Workload([(64,)] * 100), Workload([(64,)] * 1000)
TABLE = Workload([(100_000, 32)], rows=1024), Workload([(1_000_000, 32)], rows=1024)
ROWS = Workload([(1_000_000, 32)], rows=4096), Workload([(1_000_000, 32)], rows=40_960)

# What grows, the optimizer's arguments, and the workload before and after.
GROWTHS = [
    ("weights, 10 M to 100 M", {}, WEIGHTS),
    ("native: weights", {"native": True}, WEIGHTS),
    ("variables, 100 to 1,000", {}, VARIABLES),
    ("native: variables", {"native": True}, VARIABLES),
    ("lazy: table, 0.1 M to 1 M rows", {"sparse": "lazy"}, TABLE),
    ("lazy: rows touched, 4,096 to 40,960", {"sparse": "lazy"}, ROWS),
]


def step_of(arguments: dict[str, Any], workload: Workload) -> Step:
    return Step(lambda: v1.RAdam(**arguments), workload)


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def working_memory(arguments: dict[str, Any], workload: Workload) -> float:
    """How far the steps raise this process's peak above the weights, gradients and slots."""
    step_of(arguments, Workload([(4, 4)], rows=min(workload.rows, 2)))()
    step = step_of(arguments, workload)
    # This makes Linux forget the peak so far.
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_megabytes()
    for _ in range(8):
        step()
    return peak_megabytes() - before


def time_ratios(arguments: dict[str, Any], workloads: tuple[Workload, ...]) -> list[float]:
    """The growth of a step, of stock Adam's step, and of tracing."""
    step_of(arguments, Workload([(4, 4)], rows=min(workloads[0].rows, 2)))()
    small, large = steps = [step_of(arguments, workload) for workload in workloads]
    times = interleaved(steps + [Step(stock_adam, workload) for workload in workloads], ROUNDS)
    own, stock = np.median(times[:, 1::2] / times[:, ::2], axis=0)
    return [own, stock, large.tracing_seconds / small.tracing_seconds]


def main() -> None:
    print("| Ten times the | Step time | Stock Adam's | Tracing time | Working memory |")
    print("|---" * 5 + "|")
    # Memory that an earlier measurement has freed would hide a need, so each gets a new process.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for label, arguments, workloads in GROWTHS:
            ratios = pool.apply(time_ratios, (arguments, workloads))
            megabytes = pool.apply(working_memory, (arguments, workloads[1]))
            cells = " | ".join(f"×{ratio:.1f}" for ratio in ratios)
            print(f"| {label} | {cells} | {megabytes:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
