"""`optconform compare`, `bench`, `vectors` and `verify`: their options, and what they print."""

from __future__ import annotations

import argparse
import re
import shutil
import sys
from typing import Any, Iterator

from rich.text import Text

from optconform.reference.precision import FORMATS

from .._bench import WORKLOADS
from .._compare import Options, compared
from .._compare.results import Comparison
from .._vectors import vectors, verifying
from ..errors import TargetError
from ..plugin import OPTIONS, add_options
from ..port.registry import find_rule
from ..port.selection import Selection, assignments
from ..processes import Process
from ..report import document, files, printable, terminal
from ..report.terminal import plain_table, progress_bar, table_text
from ..verdicts import Extent, Verdicts


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "compare", help="say whether two optimizers, or two whole recipes, take the same steps"
    )
    parser.add_argument("a", metavar="A", help="the one that you have: module:attr or file.py:attr")
    parser.add_argument("b", metavar="B", help="the one that you are moving to")
    parser.add_argument("--arg", **{**OPTIONS["arg"], "help": "an argument of A, and so of B"})
    parser.add_argument("--against-arg", **{**OPTIONS["arg"], "help": "an argument of B alone"})
    parser.add_argument("--alias", **{**OPTIONS["alias"], "help": "B's name for an argument of A"})
    parser.add_argument("--model", metavar="TARGET", help="a function that makes your own model")
    parser.add_argument("--steps", type=count, metavar="N", help="the planned length of the run")
    add_options(parser.add_argument, "", "json", "html", "timeout")
    parser.set_defaults(run=compare, impl_timeout=300.0)

    parser = commands.add_parser("bench", help="time TensorFlow optimizers beside stock Adam")
    parser.add_argument("targets", metavar="TARGET", nargs="+")
    parser.add_argument(
        "--workload",
        action="append",
        default=[],
        choices=list(WORKLOADS),
        help="the variables to update; repeatable (default: resnet32 and transformer)",
    )
    parser.add_argument("--train", action="store_true", help="time whole ResNet-32 training steps")
    parser.add_argument("--rounds", type=int, default=40, metavar="N", help="default: 40")
    add_options(parser.add_argument, "", "rule", "arg", "json")
    parser.set_defaults(run=bench)

    parser = commands.add_parser("vectors", help="write test vectors for a port in any language")
    parser.add_argument("--rule", required=True, **OPTIONS["rule"])
    parser.add_argument("--dtype", choices=list(FORMATS), default="float32")
    add_options(parser.add_argument, "", "variant", "seed")
    parser.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    parser.set_defaults(run=write_vectors)

    parser = commands.add_parser("verify", help="judge the outputs that such a port recorded")
    parser.add_argument("file", metavar="FILE", help="the vectors with outputs; - for stdin")
    parser.add_argument("--rule", metavar="file.py:YourRule", help="for a rule of your own")
    parser.add_argument(
        "--unsupported", choices=["sparse"], help="the port takes no sparse gradients"
    )
    add_options(parser.add_argument, "", "variant", "json")
    parser.set_defaults(run=verify)


def count(text: str) -> int:
    """Parse a number of steps, such as 100000, 100,000, 100_000, 1e5 or 100k."""
    plain = re.sub(r"[, ](?=\d{3}\b)", "", text.strip().lower())
    value = float(plain.replace("k", "e3").replace("m", "e6"))
    if value < 1 or not value.is_integer() or re.fullmatch(r"\d+\.\d{3}", plain):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of steps, such as 100000")
    return int(value)


def compare(options: argparse.Namespace) -> int:
    """Exit with 0 for the same steps, 1 for different ones, and 2 if it cannot tell."""
    json, html = options.impl_json, options.impl_html
    blank = files.json_text({"format": Comparison.FORMAT, "version": 1, "same": None})
    outputs = [files.Output(json, blank), files.Output(html, files.BLANK_PAGE)]
    files.reserve(outputs, [options.a, options.b, options.model])
    page = html and files.page_module("_compare")
    of_a, of_b, aliases = map(assignments, (options.arg, options.against_arg, options.alias))
    given = options.a, options.b, Options(of_a, of_b, aliases, options.steps, options.model)
    with Process(options.impl_timeout) as process, progress_bar("Comparing") as progress:
        comparison = process.call(compared, *given, progress=progress)
    print(comparison)
    if json:
        files.write_whole(json, files.json_text(comparison.to_dict()))
    if page:
        files.write_whole(html, page.render(comparison))
    return {True: 0, False: 1, None: 2}[comparison.same]


def bench(options: argparse.Namespace) -> int:
    if options.rounds < 1:
        raise TargetError(f"--rounds must be at least 1, not {options.rounds}")
    files.reserve([files.Output(options.impl_json)], [*options.targets, options.impl_rule])
    chosen = [*options.workload, "training"] if options.train else options.workload
    workloads = list(dict.fromkeys(chosen)) or ["resnet32", "transformer"]
    selection = Selection(options.impl_rule, options.impl_arg)
    with Process(None) as process:
        result = process.call(_measure, options.targets, selection, workloads, options.rounds)
    print(_table(result, workloads), "\n".join(map(printable, _notes(result))), sep="\n\n")
    if options.impl_json:
        files.write_whole(options.impl_json, files.json_text(result))
    timed = [any("ratio" in t for t in port["workloads"].values()) for port in result["ports"]]
    return 0 if all(timed) else 2


def _measure(*arguments: Any) -> Any:
    # Only the measuring process pays for importing TensorFlow.
    from .._bench import measure

    return measure.bench(*arguments)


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


def write_vectors(options: argparse.Namespace) -> int:
    path = None if options.output == "-" else options.output
    files.reserve([files.Output(path)], [options.rule])
    variants = assignments(options.impl_variant)
    text = vectors(find_rule(options.rule), options.dtype, variants, options.impl_seed)
    if path:
        files.write_whole(path, text)
    else:
        sys.stdout.write(text)
    return 0


def verify(options: argparse.Namespace) -> int:
    blank = document.render(Verdicts([], 0, False, Extent(0, finished=False)))
    source = "/dev/stdin" if options.file == "-" else options.file
    files.reserve([files.Output(options.impl_json, files.json_text(blank))], [source, options.rule])
    rule = find_rule(options.rule) if options.rule else None
    recorded = verifying.read(options.file, rule, with_sparse=not options.unsupported)
    command = ["optconform", *sys.argv[1:]]
    report = verifying.verify(recorded, assignments(options.impl_variant), command)
    print(terminal.render(report, None, sys.stdout.isatty(), in_full=True))
    if options.impl_json:
        files.write_whole(options.impl_json, files.json_text(document.render(report)))
    return report.verdict.exit_code
