"""What the suite costs, as multiples of `import tensorflow`: python benchmarks/cost.py

It needs Linux, for /proc, and pytorch-optimizer. It is meant for two cores.
"""

from __future__ import annotations

import contextlib
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

IMPORT = ["-c", "import tensorflow"]
SUITE = ["-m", "pytest", "--pyargs", "optconform.conformance", "--noconftest", "-n", "2"]
V1_ADAM = "tensorflow.compat.v1.train:AdamOptimizer"
ONE_STEP = [
    "-c",
    "import torch; p = torch.ones(2); p.grad = torch.ones(2); torch.optim.AdamW([p]).step()",
]
ADAMW = ["-m", "optconform", "check", "torch.optim:AdamW"]

# Each with the most that it may cost.
JOBS = [
    ("`identify`", 3, ["-m", "optconform", "identify", V1_ADAM]),
    ("One rule of one port: v1 Adam", 12, ["-m", "optconform", "check", "v1", "--rule=adam"]),
    (
        "`identify 'pytorch_optimizer:*'`",
        30,
        ["-m", "optconform", "identify", "pytorch_optimizer:*"],
    ),
    ("All of `fused`, strict, `-n 2`", 45, [*SUITE, "--impl=fused", "--impl-strict"]),
]


class Cost(NamedTuple):
    seconds: float
    # The most in any one process. Leaked XLA compiles end a process at 65,530 mappings.
    megabytes: float
    mappings: int


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for listed in lists for child in listed.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def measure(arguments: list[str]) -> Cost:
    started, megabytes, mappings = time.perf_counter(), 0.0, 0
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet)
    while process.returncode is None:
        # A process can end while it is being read.
        with contextlib.suppress(OSError, IndexError):
            for pid in family(process.pid):
                peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
                megabytes = max(megabytes, int(peak) / 1024)
                mappings = max(mappings, Path(f"/proc/{pid}/maps").read_text().count("\n"))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
    # 1 is a verdict, on a library that has a fault.
    if (
        process.returncode > ("identify" in arguments or "torch.optim:AdamW" in arguments)
        or process.returncode < 0
    ):
        raise SystemExit(f"python {' '.join(arguments)} exits with {process.returncode}")
    return Cost(time.perf_counter() - started, megabytes, mappings)


def added_by_ranks() -> str:
    """In processes that import PyTorch, build the optimizer and take one step."""
    unit = statistics.median(measure(ONE_STEP).seconds for _ in range(3))
    without, on_ranks = (measure([*ADAMW, *more]).seconds for more in ([], ["--ranks=2"]))
    return f"`--ranks 2` adds {(on_ranks - without) / unit:.1f} of {unit:.1f} s, and may add 3."


def main() -> None:
    imports, costs = [], []
    for _, _, arguments in JOBS:
        imports += [measure(IMPORT).seconds for _ in range(3)]
        costs.append(measure(arguments))
    unit = statistics.median(imports)
    print(f"`import tensorflow` takes {unit:.1f} s.\n")
    print("| Job | Time | In imports | At most | Largest process | Memory mappings |")
    print("|---" * 6 + "|")
    for (label, ceiling, _), (seconds, megabytes, mappings) in zip(JOBS, costs):
        figures = f"{seconds:.0f} s | {seconds / unit:.1f} | {ceiling} | {megabytes:,.0f} MB"
        print(f"| {label} | {figures} | {mappings:,} |")
    print(f"\n{added_by_ranks()}")


if __name__ == "__main__":
    main()
