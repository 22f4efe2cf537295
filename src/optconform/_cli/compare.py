"""`optconform compare`: exit 0 for the same steps, 1 for different ones, 2 if it cannot tell."""

from __future__ import annotations

import argparse
import re
from typing import Any

from optconform.plugin.options import OPTIONS, add_options
from optconform.ports.arguments import assignments
from optconform.report import files
from optconform.report.progress import progress_bar

from .._compare.comparing import compared
from .._compare.results import FORMAT, VERSION
from .isolation import isolated


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "compare", help="say whether two optimizers, or two whole recipes, take the same steps"
    )
    parser.add_argument("a", metavar="A", help="the one that you have: module:attr or file.py:attr")
    parser.add_argument("b", metavar="B", help="the one that you are moving to")
    parser.add_argument("--arg", **{**OPTIONS["arg"], "help": "an argument of A, and so of B"})
    parser.add_argument("--steps", type=count, metavar="N", help="the planned length of the run")
    add_options(parser.add_argument, "", "json", "html", "timeout")
    parser.set_defaults(run=run, impl_timeout=300.0)


def count(text: str) -> int:
    """100000, 100,000, 100_000, 1e5 or 100k."""
    plain = re.sub(r"[, ](?=\d{3}\b)", "", text.strip().lower())
    value = float(plain.replace("k", "e3").replace("m", "e6"))
    if value < 1 or not value.is_integer() or re.fullmatch(r"\d+\.\d{3}", plain):
        raise argparse.ArgumentTypeError(f"{text} is not a whole number of steps, such as 100000")
    return int(value)


def run(options: argparse.Namespace) -> int:
    json, html = options.impl_json, options.impl_html
    blank = files.json_text({"format": FORMAT, "version": VERSION, "same": None})
    outputs = [files.Output(json, blank), files.Output(html, files.BLANK_PAGE)]
    files.reserve(outputs, [options.a, options.b])
    page = html and files.page_module("optconform._compare.page")
    given = options.a, options.b, assignments(options.arg), options.steps
    with progress_bar("Comparing") as progress:
        comparison = isolated(compared, *given, timeout=options.impl_timeout, progress=progress)
    print(comparison)
    if json:
        files.write_json(json, comparison.to_dict())
    if page:
        files.write_whole(html, page.render(comparison))
    return {True: 0, False: 1, None: 2}[comparison.same]
