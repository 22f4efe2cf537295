"""`optconform check`: the pytest suite, in worker processes that a port is free to crash."""

from __future__ import annotations

import argparse
import os
from typing import Any

from optconform import conformance
from optconform.conformance.plugin.options import add_options, spell

from . import suite

_DEFAULT_TIMEOUT = 60.0
# Each worker holds a whole framework in memory.
_MOST_WORKERS = 4


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "check",
        help="run the conformance suite on a port",
        epilog="Other arguments go to pytest, such as -k, -x, -n and --junitxml. "
        "Put them after TARGET.",
        allow_abbrev=False,
    )
    parser.add_argument("target", metavar="TARGET", help="a name, module:attr or file.py:attr")
    add_options(parser.add_argument, "")
    parser.set_defaults(run=run, impl_timeout=_DEFAULT_TIMEOUT)


def run(options: argparse.Namespace) -> int:
    has_gateways = any(argument.startswith("--tx") for argument in options.extra)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    arguments = [
        *("--pyargs", conformance.__name__, f"--impl={options.target}"),
        # The user's own pytest settings are for the user's own tests.
        *("-c", os.devnull, f"--rootdir={os.path.dirname(conformance.__file__)}", "--noconftest"),
        *("-p", "no:cacheprovider", "-p", "no:faulthandler"),
        *("-q", "--disable-warnings", "--max-worker-restart=60"),
        "--dist=load" if has_gateways else f"-n{min(cores or 1, _MOST_WORKERS)}",
        *spell(options, "impl-"),
        *options.extra,
    ]
    return suite.run(arguments)
