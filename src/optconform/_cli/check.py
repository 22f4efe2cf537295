"""`optconform check`: the pytest suite, in worker processes that a port is free to crash."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
from typing import Any

from optconform import conformance
from optconform.analysis.errors import Crash
from optconform.analysis.results import LeftOut
from optconform.plugin import outputs
from optconform.plugin.options import add_options, spell
from optconform.ports.library import is_pattern
from optconform.ports.registry import with_colon
from optconform.ports.targets import Selection, load

from . import suite
from .isolation import isolated, workers
from .survey import SECONDS_TO_IMPORT, survey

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
    junit = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    junit.add_argument("--junitxml", "--junit-xml")
    outputs.prepare(options, [options.target], junit.parse_known_args(options.extra)[0].junitxml)
    target, selection = with_colon(options.target), Selection.of(options)
    has_gateways = any(argument.startswith("--tx") for argument in options.extra)
    arguments = [
        *("--pyargs", conformance.__name__, f"--impl={target}"),
        # The user's own pytest settings are for the user's own tests.
        *("-c", os.devnull, f"--rootdir={os.path.dirname(conformance.__file__)}", "--noconftest"),
        *("-p", "no:cacheprovider", "-p", "no:faulthandler"),
        *("-q", "--disable-warnings", "--max-worker-restart=60"),
        "--dist=load" if has_gateways else f"-n{workers()}",
        *spell(options, "impl-"),
        *options.extra,
    ]
    if is_pattern(target):
        # A class that crashes while it is built would take all of a worker's cases with it.
        members = survey(target, selection, options.impl_timeout, in_full=False)
        left_out = [each for each in members if isinstance(each, LeftOut)]
    else:
        try:
            return suite.run(arguments)
        except suite.Died:
            left_out = _crash_in_a_step(target, selection, options.impl_timeout)
            if not left_out:
                raise
    fields = list(map(dataclasses.astuple, left_out))
    return suite.run([*arguments, f"--impl-left-out={json.dumps(fields)}"])


def _crash_in_a_step(target: str, selection: Selection, timeout: float) -> list[LeftOut]:
    """Finding a class's rule takes steps, and a crash in one of those is a fault like any other."""
    try:
        isolated(_load, target, selection, timeout=timeout + SECONDS_TO_IMPORT)
    except Crash as crash:
        return [LeftOut.of(target, crash)]
    return []


def _load(target: str, selection: Selection) -> None:
    load([target], selection)
