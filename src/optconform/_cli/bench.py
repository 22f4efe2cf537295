"""`optconform bench`: a port's speed beside stock Adam's, and the reasons for it."""

from __future__ import annotations

import argparse
import shutil
from typing import Any, Iterator

from rich.text import Text

from optconform.analysis.errors import TargetError
from optconform.plugin.options import add_options
from optconform.ports.selection import Selection
from optconform.report import files
from optconform.report.tables import plain_table, table_text
from optconform.report.text import printable

from .._bench.workloads import WORKLOADS
from .isolation import isolated

_USUAL = ["resnet32", "transformer"]


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("bench", help="time TensorFlow ports beside stock Adam")
    parser.add_argument("targets", metavar="TARGET", nargs="+")
    parser.add_argument(
        "--workload",
        action="append",
        default=[],
        choices=list(WORKLOADS),
        help=f"the variables to update; repeatable (default: {' and '.join(_USUAL)})",
    )
    parser.add_argument("--train", action="store_true", help="time whole ResNet-32 training steps")
    parser.add_argument("--rounds", type=int, default=40, metavar="N", help="default: 40")
    add_options(parser.add_argument, "", "rule", "arg", "json")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    if options.rounds < 1:
        raise TargetError(f"--rounds must be at least 1, not {options.rounds}")
    files.reserve([files.Output(options.impl_json)], [*options.targets, options.impl_rule])
    workloads = list(dict.fromkeys(options.workload + ["training"] * options.train)) or _USUAL
    selection = Selection(options.impl_rule, options.impl_arg)
    result = isolated(_measure, options.targets, selection, workloads, options.rounds)
    print(_table(result, workloads), "\n".join(map(printable, _notes(result))), sep="\n\n")
    if options.impl_json:
        files.write_json(options.impl_json, result)
    timed = [any("ratio" in t for t in port["workloads"].values()) for port in result["ports"]]
    return 0 if all(timed) else 2


def _measure(*arguments: Any) -> Any:
    # Only the measuring process pays for importing TensorFlow.
    from .._bench.measure import bench

    return bench(*arguments)


def _table(result: dict[str, Any], workloads: list[str]) -> str:
    table = plain_table("port", *workloads, "ops per variable", "tracing")
    for port in result["ports"]:
        timings = port["workloads"]
        tracing = max(timing.get("tracing_seconds", 0) for timing in timings.values())
        table.add_row(
            Text(printable(port["name"])),
            *(_cell(label, timings[label]) for label in workloads),
            f"{port['per_variable'].get('ops', float('nan')):g}",
            f"{tracing:.1f} s" if tracing else "",
        )
    return table_text(table, shutil.get_terminal_size((150, 0)).columns)


def _cell(label: str, timing: dict[str, Any]) -> str:
    if "error" in timing:
        return "raises"
    low, high = timing["quartiles"]
    if label == "training":
        speed = f"{1 / timing['ratio']:.3f} ({1 / high:.2f}–{1 / low:.2f}) of stock's speed"
        return f"{60 / timing['seconds']:.0f} steps a minute, {speed}"
    return f"{timing['ratio']:#.3g} ({low:#.3g}–{high:#.3g})"


def _notes(result: dict[str, Any]) -> Iterator[str]:
    stock = {}
    for port in result["ports"]:
        yield from (f"{port['name']}: {reason}" for reason in port["reasons"])
        for label, timing in port["workloads"].items():
            if "error" in timing:
                yield f"{port['name']}: {label} raises {timing['error']}"
            else:
                stock[label] = f"{label} {1000 * timing['stock_seconds']:.3g} ms"
    yield f"A step's time over stock Adam's: median (quartiles) of {result['rounds']} turns each."
    yield f"Stock Adam, tf.compat.v1.train.AdamOptimizer: {', '.join(stock.values())}."
    yield ", ".join(f"{name} {value}" for name, value in result["environment"].items())
