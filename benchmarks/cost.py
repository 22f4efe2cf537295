"""What the suite costs, as ratios within one run: python -m benchmarks.cost [WORD ...]

Words choose the jobs whose labels hold one of them. It is meant for two cores, and needs Linux,
TensorFlow, PyTorch, optax and pytorch-optimizer.
"""

from __future__ import annotations

import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator, NamedTuple

# The units. The first two import a framework, build the optimizer and take one step.
TORCH = "import torch; x = torch.ones(2); x.grad = torch.ones(2); torch.optim.AdamW([x]).step()"
OPTAX = (
    "import jax, optax; x, adamw = jax.numpy.ones(2), optax.adamw(0.1); "
    "optax.apply_updates(x, adamw.update(x, adamw.init(x), x)[0]).block_until_ready()"
)
TENSORFLOW = "import tensorflow"

SECONDS_BETWEEN_UNITS = 40

COMMAND = ["-m", "optconform"]
SUITE = ["-m", "pytest", "--pyargs", "optconform.conformance", "--noconftest"]
ADAMW = "check torch.optim:AdamW -n2"


class Job(NamedTuple):
    """`words` follow `optconform`, or else `pytest`. A short job is run several times."""

    words: str
    unit: str
    ceiling: float
    runs: int = 1
    program: list[str] = COMMAND


JOBS = [
    Job(f"{ADAMW} --quick", TORCH, 2, runs=5),
    Job(ADAMW, TORCH, 6, runs=3),
    Job(f"{ADAMW} --ranks=2", TORCH, 9, runs=3),
    Job("check optax:adamw -n2 --quick", OPTAX, 3, runs=5),
    Job("check optax:adamw -n2", OPTAX, 10, runs=3),
    Job("identify tensorflow.compat.v1.train:AdamOptimizer", TENSORFLOW, 3),
    Job("identify pytorch_optimizer:*", TENSORFLOW, 30),
    Job("check v1 --rule=adam -n2", TENSORFLOW, 12),
    Job("--impl=fused --impl-strict -n2 --impl-quick", TENSORFLOW, 5, program=SUITE),
    Job("--impl=fused --impl-strict -n2", TENSORFLOW, 24, program=SUITE),
    Job("check pytorch_optimizer:* -n2 --quick", TORCH, 50),
    Job("check pytorch_optimizer:* -n2", TORCH, 300),
]
# Some classes with a rule, and some without.
LIBRARY = """
import torch

for i in range({copies}):
    for base in (torch.optim.Adamax, torch.optim.ASGD):
        name = f"Copy{{i}}Of{{base.__name__}}Class"
        globals()[name] = type(name, (base,), {{"__module__": __name__}})
del base
"""


class Cost(NamedTuple):
    seconds: float
    # The most in any one process.
    megabytes: float


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for listed in lists for child in listed.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


@contextlib.contextmanager
def paused(pid: int) -> Iterator[None]:
    with contextlib.ExitStack() as resuming:
        with contextlib.suppress(OSError):
            for member in family(pid):
                os.kill(member, signal.SIGSTOP)
                resuming.callback(os.kill, member, signal.SIGCONT)
        yield


def measure(arguments: list[str], in_pauses: Callable[[], None] | None = None) -> Cost:
    """A long job is paused now and then for `in_pauses`, whose time does not count."""
    resumed, seconds, megabytes = time.perf_counter(), 0.0, 0.0
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], stdout=quiet, stderr=quiet)
    while process.returncode is None:
        if in_pauses and time.perf_counter() - resumed > SECONDS_BETWEEN_UNITS:
            with paused(process.pid):
                seconds += time.perf_counter() - resumed
                in_pauses()
            resumed = time.perf_counter()
        # A process can end while it is being read.
        with contextlib.suppress(OSError, IndexError):
            for pid in family(process.pid):
                peak = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
                megabytes = max(megabytes, int(peak) / 1024)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(1)
    # From these, 1 is the verdict on a port that has a fault.
    may_find_faults = {"check", "identify"} & set(arguments)
    if process.returncode not in ((0, 1) if may_find_faults else (0,)):
        raise SystemExit(f"python {' '.join(arguments)} exits with {process.returncode}")
    return Cost(seconds + time.perf_counter() - resumed, megabytes)


def row(job: Job) -> str:
    """A shared machine's speed drifts, so the unit is timed before, during and after the runs."""
    times, costs = [], []

    def time_the_unit() -> None:
        times.append(measure(["-c", job.unit]).seconds)

    # This only fills the file cache.
    measure(["-c", job.unit])
    time_the_unit()
    for _ in range(job.runs):
        costs.append(measure([*job.program, *job.words.split()], time_the_unit))
        time_the_unit()
    unit = statistics.mean(times)
    seconds, megabytes = map(statistics.mean, zip(*costs))
    figures = f"{seconds:.0f} s | {unit:.1f} s | {seconds / unit:.1f} | {job.ceiling}"
    return f"| `{job.words}` | {figures} | {megabytes / 1024:.1f} GB |"


def growth() -> str:
    costs = []
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "library.py")
            file.write_text(LIBRARY.format(copies=copies))
            costs.append(measure([*COMMAND, "check", f"{file}:Copy*", "-n2"]))
    seconds, megabytes = (many / few for few, many in zip(*costs))
    return f"20 classes take {seconds:.1f} times as long as 2, in {megabytes:.1f} times the memory."


def main(*words: str) -> None:
    def is_chosen(label: str) -> bool:
        return not words or any(word in label for word in words)

    print("| Job | Time | Unit | In units | At most | Largest process |")
    print("|---" * 6 + "|")
    for job in JOBS:
        if is_chosen(job.words):
            print(row(job), flush=True)
    if is_chosen("growth"):
        print(f"\n{growth()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
