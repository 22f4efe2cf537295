"""Recipes that are moved between frameworks: python -m benchmarks.moves {answers,cost}

`answers` prints the table of known answers in docs/comparing.md, and `cost` what a long run costs.
tox's `moves` environment has all that they need.
"""

from __future__ import annotations

import ast
import statistics
import sys

import optconform
from benchmarks.cost import measure
from tests.commands import ROOT

RECIPES = ROOT / "examples" / "recipes"
SCHEDULES = RECIPES / "schedules.py"
LENGTHS, MOST_IMPORTS = (10_000, 100_000), 30


def answers() -> str:
    functions = [x for x in ast.parse(SCHEDULES.read_text("utf-8")).body if hasattr(x, "name")]
    first, *others = (each for each in functions if not each.name.startswith("_"))
    rows = ["| B | Against transformers' `get_cosine_schedule_with_warmup` |", "|---|---|"]
    for each in others:
        found = optconform.compare(*(f"{SCHEDULES}:{x.name}" for x in (first, each)), steps=2000)
        said = "the same" if found else ". ".join(x.sentence for x in found.differences)
        rows.append(f"| {ast.get_docstring(each)} | {said or found.verdict} |")
    return "\n".join(rows)


def cost() -> str:
    rows = [
        "| Against PyTorch | Steps | In imports | At most | Largest process |",
        "|---" * 5 + "|",
    ]
    for framework in ("optax", "keras"):
        unit = statistics.median(
            measure(["-c", f"import torch, {framework}"]).seconds for _ in range(3)
        )
        sides = [f"{RECIPES}/in_{name}.py:recipe" for name in ("torch", framework)]
        for steps in LENGTHS:
            plan = [f"--steps={steps}", f"--arg=total={steps}", f"--arg=warmup={steps // 50}"]
            seconds, megabytes = measure(["-m", "optconform", "compare", *sides, *plan])
            figures = f"{seconds / unit:.1f} | {MOST_IMPORTS} | {megabytes:,.0f} MB"
            rows.append(f"| {framework} | {steps:,} | {figures} |")
    return "\n".join(rows)


if __name__ == "__main__":
    print({"answers": answers, "cost": cost}[sys.argv[1]]())
