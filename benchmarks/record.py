"""Record what the suite does in each case, and compare two such records.

    python -m benchmarks.record write FILE [PATTERN ...]
    python -m benchmarks.record compare OLD NEW

A record has each case's outcome, and the steps that it took in each mode on each list of shapes. A
case that was shortened still passes, so outcomes alone would not show lost coverage. Run this from
the repository's root, with the `test` extra. docs/testing.md has the details.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import fnmatch
import functools
import hashlib
import itertools
import json
import logging
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, Sequence
from unittest import mock

from optconform.adapters.tf import modes
from optconform.errors import TargetError
from optconform.harness import Case, Trial
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from optconform.processes import sharing_environment
from optconform.report.files import write_whole
from optconform.results import outcome_of
from optconform.runner.case import attempt
from optconform.runner.plan import Plan
from optconform.runner.ranks import release
from optconform.suite import Run

# By run and then by case: its "outcome", its "steps" by what they were taken on, and their "hash".
Record = Dict[str, Dict[str, Dict[str, Any]]]
Plans = Callable[[], Sequence[Plan]]


def runs() -> dict[str, Plans]:
    """Each run by its name, as a function that gives its cases."""
    from tests.laws.cells import FRAMEWORKS
    from tests.ports import catalogue

    def of_target(target: Any, **options: Any) -> Sequence[Plan]:
        return Run(load_ports([target], Selection(**options)), str).plans

    def of_entry(entry: Any) -> Sequence[Plan]:
        """A faulty port gets the check that must catch it, and a correct one gets all."""
        plans = Run([entry.port()], str).plans
        return [plan for plan in plans if entry.check in ("", plan.check.name)]

    found = {
        f"fused/{rule}": functools.partial(of_target, "fused", rule=rule)
        for rule in dict.fromkeys(port.rule_name for port in load_ports(["fused"], Selection()))
    }
    for framework, part in FRAMEWORKS.items():
        for name, x in part.STOCK.items():
            oracles = {"rule": {}, "laws": {"rule": "none"}, "twin": {"against": x}}
            for oracle, how in oracles.items():
                found[f"stock/{framework}/{name}/{oracle}"] = functools.partial(of_target, x, **how)
    for kind in ("faulty", "hazardous", "correct", "lawful"):
        for entry in getattr(catalogue, kind)():
            found[f"catalogue/{kind}/{entry.name}"] = functools.partial(of_entry, entry)
    return found


def described(case: Case, trial: Trial) -> str:
    """Such as "eager: float32[8,4] 260*float32[2]"."""
    kinds = (f"{w.dtype}{list(w.shape)}".replace(" ", "") for w in trial.weights)
    counted = ((kind, len(list(same))) for kind, same in itertools.groupby(kinds))
    return f"{case.mode.name}: " + " ".join(f"{n}*{x}" if n > 1 else x for x, n in counted)


@contextlib.contextmanager
def counting_steps() -> Iterator[dict[str, int]]:
    """Count the steps of the optimizers that a check starts.

    Probes and twins are left out: they are no part of what a case covers.
    """
    steps: dict[str, int] = collections.Counter()
    start = Case.start

    def start_counted(case: Case, trial: Trial, **options: Any) -> Any:
        training, key = start(case, trial, **options), described(case, trial)
        step = training.adapter.step

        def step_counted(*arguments: Any) -> None:
            steps[key] += 1
            step(*arguments)

        training.adapter.step = step_counted
        return training

    with mock.patch.object(Case, "start", start_counted):
        yield steps


@functools.lru_cache(maxsize=None)
def _runs_here() -> dict[str, Plans]:
    logging.disable(logging.WARNING)
    modes.prepare()
    return runs()


def recorded(name: str) -> tuple[str, dict[str, dict[str, Any]]]:
    try:
        plans = _runs_here()[name]()
    except TargetError as error:
        return name, {"loading": entry_of(f"not judged: {error}".splitlines()[0], {})}
    cases = {}
    for plan in plans:
        with counting_steps() as steps:
            ending, _ = attempt(plan)
        known = plan.conditions.reason_in(plan.port.implementation.known_failures)
        cases[plan.name] = entry_of(outcome_of(ending, bool(known)).value, steps)
    release()
    return name, cases


def entry_of(outcome: str, steps: dict[str, int]) -> dict[str, Any]:
    digest = hashlib.sha256(json.dumps(steps, sort_keys=True).encode()).hexdigest()
    return {"outcome": outcome, "hash": digest[:12], "steps": dict(steps)}


def write(file: Path, patterns: Sequence[str]) -> int:
    every = list(_runs_here())
    for pattern in patterns:
        if not fnmatch.filter(every, pattern):
            print(f"no run is called {pattern}; they are called like {every[-1]}", file=sys.stderr)
            return 2
    names = [x for x in every if any(fnmatch.fnmatch(x, pattern) for pattern in patterns or "*")]
    file.parent.mkdir(parents=True, exist_ok=True)
    os.environ.update(sharing_environment(), TF_CPP_MIN_LOG_LEVEL="3")
    record: Record = {}
    # Compilers keep memory and mappings, so a process is replaced after some runs.
    for start in range(0, len(names), 50):
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            for name, cases in pool.map(recorded, names[start : start + 50]):
                record[name] = cases
                print(f"{len(record)}/{len(names)} {name}: {len(cases)} cases", flush=True)
    write_whole(str(file), json.dumps(record, indent=1, sort_keys=True))
    return 0


def differences(old: Record, new: Record) -> Iterator[tuple[str, str]]:
    """Each with its kind: "lost" or "gained" for coverage, or "outcome"."""
    for run in sorted({*old, *new}):
        if run not in old or run not in new:
            yield "lost" if run in old else "gained", f"{run}: the whole run"
            continue
        for case in sorted({*old[run], *new[run]}):
            before, after = old[run].get(case), new[run].get(case)
            for kind, what in _changes(before, after):
                yield kind, f"{run} {case}: {what}"


def _changes(before: Any, after: Any) -> Iterator[tuple[str, str]]:
    if not (before and after):
        yield "lost" if before else "gained", f"the whole case ({(before or after)['outcome']})"
        return
    if before["outcome"] != after["outcome"]:
        yield "outcome", f"{before['outcome']} -> {after['outcome']}"
    if before["hash"] != after["hash"]:
        for key in sorted({*before["steps"], *after["steps"]}):
            then, now = before["steps"].get(key, 0), after["steps"].get(key, 0)
            if then != now:
                yield "lost" if now < then else "gained", f"{then} -> {now} steps in {key:.200}"


def compare(old: Path, new: Path) -> int:
    first, second = (json.loads(file.read_text("utf-8")) for file in (old, new))
    found = sorted(differences(first, second), key=lambda each: each[0] != "lost")
    for kind, line in found:
        print(f"{kind:7} {line}")
    counts = collections.Counter(kind for kind, _ in found)
    summary = ", ".join(f"{counts[kind]} {kind}" for kind in ("lost", "gained", "outcome"))
    print(f"{sum(map(len, second.values())):,} cases in {len(second)} runs. Changes: {summary}.")
    return int(bool(found))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True)
    writing = commands.add_parser("write", help="run the suite, and write a record")
    writing.add_argument("file", type=Path)
    writing.add_argument("patterns", nargs="*", help="such as 'stock/torch/*' (default: all)")
    comparing = commands.add_parser("compare", help="list the differences; exits 1 if any")
    comparing.add_argument("old", type=Path)
    comparing.add_argument("new", type=Path)
    options = parser.parse_args()
    try:
        if options.command == "write":
            return write(options.file, options.patterns)
        return compare(options.old, options.new)
    except (OSError, json.JSONDecodeError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
