"""Run all that needs a GPU within eight minutes: python -m benchmarks.accelerator [JOB...]

Each job is one `optconform check`, and is left out if its packages are not installed. The results
go into accelerator.json, and from there into the table of docs/devices.md. With `--stand-ins`,
the same jobs run on what a machine without a GPU has in its place.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Mapping, NamedTuple

from optconform.processes import most_workers

ROOT = Path(__file__).resolve().parents[1]
RECORD, REPORTS = ROOT / "benchmarks" / "accelerator.json", ROOT / ".tox" / "reports"
# An interrupted check needs up to 15 seconds to write its report.
_SECONDS_TO_STOP = 25
_WORKERS = 2
_SAID = {"hazard": "with a hazard"}
# The checks in which a device's own kernels, memory or placement can matter most.
_CASES = (
    "_updates or repeated_indices or each_option or multipliers or rate_as_tensor or layout or "
    "sizes_ or vector_blocks or bfloat16 or checkpoint_resume or loss_scaling or device or on_a_cpu"
)


class Job(NamedTuple):
    packages: str
    arguments: str
    # The options and the variables that take the place of a GPU. None if nothing can.
    stand_in: str | None
    stand_in_variables: Mapping[str, str] = {}
    variables: Mapping[str, str] = {}
    cases: str = _CASES
    on_gpu: str = "--device=cuda"


_TRITON = (
    "examples/triton_adam.py:TritonAdam --unsupported=float64 --unsupported=float16 "
    "--unsupported=mixed_dtypes"
)
_TWO_CPUS = {"JAX_NUM_CPU_DEVICES": "2"}
JOBS = {
    # PyTorch's lazy device exists once that module is imported.
    "stock": Job("torch", "benchmarks/ports/stock_on_a_device.py:FUSED", "--device=lazy"),
    "capturable": Job("torch", "torch.optim:AdamW torch.optim:NAdam --arg=capturable=True", None),
    "ranks": Job("torch", "torch.optim:AdamW --ranks=2", "", cases="shards"),
    "triton": Job("triton", _TRITON, "", {"TRITON_INTERPRET": "1"}),
    "optax": Job("optax", "optax:adamw optax:adafactor", "--device=cpu:1", _TWO_CPUS),
    "keras": Job("keras tensorflow", "keras.optimizers:AdamW", "--device=cpu:1"),
    "keras_jax": Job(
        "keras jax", "keras.optimizers:AdamW", "--device=cpu:1", _TWO_CPUS, {"KERAS_BACKEND": "jax"}
    ),
    "keras_torch": Job(
        "keras torch", "keras.optimizers:AdamW", None, {}, {"KERAS_BACKEND": "torch"}
    ),
    "fused": Job("tensorflow", "fused --rule=adam", "--device=cpu:1"),
    "on_gpu": Job("tensorflow", "fused", None, cases="on_gpu", on_gpu="--require-gpu"),
}


def run(name: str, has_gpu: bool, seconds: float) -> dict[str, Any]:
    """Run one job, and stop it after so many seconds. Return what its report says, in brief."""
    job, file = JOBS[name], REPORTS / f"accelerator-{name}.json"
    options = f"{job.arguments} {job.on_gpu if has_gpu else job.stand_in}".split()
    command = [sys.executable, "-m", "optconform", "check", *options, f"--json={file}"]
    variables = {**os.environ, **job.variables, **({} if has_gpu else job.stand_in_variables)}
    file.unlink(missing_ok=True)
    with file.with_suffix(".txt").open("w") as log, subprocess.Popen(
        [*command, f"-n{_WORKERS}", "-k", job.cases],
        cwd=ROOT,
        env=variables,
        stdout=log,
        stderr=log,
    ) as process:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(seconds, 0))
        process.send_signal(signal.SIGTERM)
    report = json.loads(file.read_text("utf-8")) if file.exists() else {"ports": []}
    ports = report["ports"]
    faults = [
        f"{x['name']}: {y['headline']}"
        for x in ports
        for y in x["findings"]
        if y["level"] == "fault"
    ]
    counts = {
        x: sum(port["counts"][x] for port in ports)
        for x in ("passed", "failed", "hazard", "skipped")
    }
    print(f"{name}: {report.get('verdict', 'not judged')}; see {log.name}", flush=True)
    # A run without a card fails `on_gpu`, and has not run on one.
    if not counts["passed"]:
        return {}
    return {
        "command": " ".join(options),
        "device": ports[0]["device"] or ("a GPU" if has_gpu else "CPU"),
        "versions": {
            x: y for x, y in report["environment"].items() if x not in ("python", "numpy")
        },
        "finished": report["selection"]["finished"],
        "counts": counts,
        "faults": faults,
    }


def table() -> str:
    """Return the table of what has run where."""
    record = json.loads(RECORD.read_text("utf-8"))
    rows = ["| `check` of | On a GPU | On a stand-in |", "| --- | --- | --- |"]
    for name, job in JOBS.items():
        words = [*(f"{x}={y}" for x, y in job.variables.items()), job.arguments]
        words += [f"-k {job.cases}"] if job.cases != _CASES else []
        cells = (_cell(record[where].get(name)) for where in ("gpu", "stand-in"))
        rows.append(f"| `{' '.join(words)}` | {' | '.join(cells)} |")
    return "\n".join(rows)


def _cell(result: Mapping[str, Any] | None) -> str:
    if not result:
        return "not run"
    versions = ", ".join(f"{name} {version}" for name, version in result["versions"].items())
    counts = ", ".join(
        f"{count} {_SAID.get(outcome, outcome)}"
        for outcome, count in result["counts"].items()
        if count
    )
    counts += "" if result["finished"] else ", and out of time"
    return ". ".join([f"{result['device']}, {versions}: {counts}", *result["faults"]])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}")
    parser.add_argument("--stand-ins", action="store_true")
    parser.add_argument("--minutes", type=float, default=8)
    options, started = parser.parse_args(), time.monotonic()
    for name in set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {name}; use {', '.join(JOBS)}")
    names = [
        name
        for name in options.jobs or JOBS
        if all(map(importlib.util.find_spec, JOBS[name].packages.split()))
        and not (options.stand_ins and JOBS[name].stand_in is None)
    ]
    lanes = max(1, min(os.cpu_count() or 1, most_workers()) // _WORKERS)

    def in_its_share(name: str) -> dict[str, Any]:
        """The time that is left is split between this job and those after it in its lane."""
        rounds = -(-(len(names) - names.index(name)) // lanes)
        left = 60 * options.minutes - _SECONDS_TO_STOP - (time.monotonic() - started)
        return run(name, not options.stand_ins, left / rounds)

    REPORTS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(lanes) as pool:
        results = {name: x for name, x in zip(names, pool.map(in_its_share, names)) if x}
    record = json.loads(RECORD.read_text("utf-8"))
    record["stand-in" if options.stand_ins else "gpu"].update(results)
    RECORD.write_text(json.dumps(record, indent=1) + "\n", "utf-8")
    subprocess.check_call([sys.executable, "-m", "benchmarks.pages"], cwd=ROOT)
    print(f"{len(results)} of {len(names)} jobs ran, in {time.monotonic() - started:.0f} s")
    return 0 if results else 2


if __name__ == "__main__":
    sys.exit(main())
