"""`optconform check`: the pytest suite, in worker processes that a port is free to crash."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
from typing import Any

from optconform import conformance
from optconform.conformance.analysis.results import LeftOut
from optconform.conformance.plugin.options import add_options, spell
from optconform.conformance.ports.library import is_pattern
from optconform.conformance.ports.targets import Selection

from . import suite
from .isolation import workers
from .survey import survey

_DEFAULT_TIMEOUT = 60.0
TARGET: dict[str, Any] = {
    "metavar": "TARGET",
    "help": "a name, module:attr or file.py:attr; module:* for every optimizer in it",
}


def add_commands(commands: Any) -> None:
    parser = commands.add_parser(
        "check",
        help="run the conformance suite on a port",
        epilog="Other arguments go to pytest, such as -k, -x, -n and --junitxml. "
        "Put them after TARGET.",
        allow_abbrev=False,
    )
    parser.add_argument("target", **TARGET)
    add_options(parser.add_argument, "")
    parser.set_defaults(run=run, impl_timeout=_DEFAULT_TIMEOUT)


def run(options: argparse.Namespace) -> int:
    has_gateways = any(argument.startswith("--tx") for argument in options.extra)
    arguments = [
        *("--pyargs", conformance.__name__, f"--impl={options.target}"),
        # The user's own pytest settings are for the user's own tests.
        *("-c", os.devnull, f"--rootdir={os.path.dirname(conformance.__file__)}", "--noconftest"),
        *("-p", "no:cacheprovider", "-p", "no:faulthandler"),
        *("-q", "--disable-warnings", "--max-worker-restart=60"),
        "--dist=load" if has_gateways else f"-n{workers()}",
        *spell(options, "impl-"),
        *options.extra,
    ]
    if not is_pattern(options.target):
        return suite.run(arguments)
    # A class that crashes while it is built would take all of a worker's cases with it.
    members = survey(options.target, Selection.of(options), options.impl_timeout, in_full=False)
    left_out = [dataclasses.astuple(each) for each in members if isinstance(each, LeftOut)]
    return suite.run([*arguments, f"--impl-left-out={json.dumps(left_out)}"])
