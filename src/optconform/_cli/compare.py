"""`optconform compare`: exit 0 for the same steps, 1 for different ones, 2 if it cannot tell."""

from __future__ import annotations

import argparse
from typing import Any

from optconform.plugin.options import OPTIONS, add_options
from optconform.ports.arguments import assignments
from optconform.report import files

from .._compare.comparing import compared
from .._compare.results import FORMAT, VERSION
from .isolation import isolated


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("compare", help="say whether two optimizers take the same steps")
    parser.add_argument("a", metavar="A", help="the one that you have: module:attr or file.py:attr")
    parser.add_argument("b", metavar="B", help="the one that you are moving to")
    parser.add_argument("--arg", **{**OPTIONS["arg"], "help": "an argument of A's constructor"})
    add_options(parser.add_argument, "", "json", "timeout")
    parser.set_defaults(run=run, impl_timeout=300.0)


def run(options: argparse.Namespace) -> int:
    path = options.impl_json
    blank = files.json_text({"format": FORMAT, "version": VERSION, "same": None})
    files.reserve([files.Output(path, blank)], [options.a, options.b])
    arguments = assignments(options.arg)
    comparison = isolated(compared, options.a, options.b, arguments, timeout=options.impl_timeout)
    print(comparison)
    if path:
        files.write_json(path, comparison.to_dict())
    return {True: 0, False: 1, None: 2}[comparison.same]
