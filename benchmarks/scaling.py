"""How a fused step's time and memory grow with ten times the size: python benchmarks/scaling.py"""

from __future__ import annotations

import multiprocessing
import os
import resource

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

from optconform._bench.measure import interleaved
from optconform._bench.steps import Step, stock_adam
from optconform._bench.workloads import Workload
from optconform.implementations.fused import v1

ROUNDS = 20
MILLION = (1000, 1000)

# What grows, the sparse semantics, and the workload before and after. The smaller weights already
# overflow the processor's caches, which would otherwise flatter them.
GROWTHS = [
    ("weights, 10 M to 100 M", "dense", Workload([MILLION] * 10), Workload([(10_000, 1000)] * 10)),
    ("variables, 100 to 1,000", "dense", Workload([(64,)] * 100), Workload([(64,)] * 1000)),
    (
        "lazy: table, 0.1 M to 1 M rows",
        "lazy",
        Workload([(100_000, 32)], rows=1024),
        Workload([(1_000_000, 32)], rows=1024),
    ),
    (
        "lazy: rows touched, 4,096 to 40,960",
        "lazy",
        Workload([(1_000_000, 32)], rows=4096),
        Workload([(1_000_000, 32)], rows=40_960),
    ),
]


def step_of(sparse: str, workload: Workload) -> Step:
    return Step(lambda: v1.RAdam(sparse=sparse), workload)


def added_memory(sparse: str, workload: Workload) -> int:
    """How far building the workload and taking steps raises this process's peak."""
    step_of(sparse, Workload([(4, 4)], rows=min(workload.rows, 2)))()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    step = step_of(sparse, workload)
    for _ in range(8):
        step()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before


def time_ratios(sparse: str, *workloads: Workload) -> tuple[float, float, float]:
    """The growth of a step, of stock Adam's step, and of tracing."""
    small, large = steps = [step_of(sparse, workload) for workload in workloads]
    times = interleaved(steps + [Step(stock_adam, workload) for workload in workloads], ROUNDS)
    own, stock = np.median(times[:, 1::2] / times[:, ::2], axis=0)
    return own, stock, large.tracing_seconds / small.tracing_seconds


def main() -> None:
    print("| Fused RAdam at ten times the | Step time | Stock Adam's | Tracing time | Memory |")
    print("|---" * 5 + "|")
    # A peak never falls, so each measurement gets a new process.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for label, sparse, *workloads in GROWTHS:
            times = pool.apply(time_ratios, (sparse, *workloads))
            small, large = (pool.apply(added_memory, (sparse, each)) for each in workloads)
            cells = " | ".join(f"×{ratio:.1f}" for ratio in (*times, large / small))
            print(f"| {label} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
