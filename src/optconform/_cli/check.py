"""`optconform check`: the pytest suite, in worker processes that a port is free to crash."""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import tempfile
from typing import Any, Iterable

from optconform import conformance
from optconform.analysis.errors import Crash
from optconform.analysis.results import LeftOut
from optconform.plugin import outputs
from optconform.plugin.options import add_options, spell
from optconform.ports.library import is_pattern
from optconform.ports.registry import with_colon
from optconform.ports.selection import Selection
from optconform.ports.targets import load

from .isolation import isolated, workers
from .survey import SECONDS_TO_IMPORT, survey

_DEFAULT_TIMEOUT = 60.0
_NEEDLESS_PLUGINS = [
    "cacheprovider",
    "faulthandler",
    "logging",
    "threadexception",
    "unraisableexception",
]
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
    parser.add_argument(
        "-v",
        "--verbose",
        action="count",
        default=0,
        help="show every hazard and reason in full; -vv lists each case too",
    )
    parser.set_defaults(run=run, impl_timeout=_DEFAULT_TIMEOUT, impl_memo=None)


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
        *(word for plugin in _NEEDLESS_PLUGINS for word in ("-p", f"no:{plugin}")),
        # Its hook would look at each of a framework's thousands of imports.
        "--assert=plain",
        *("--disable-warnings", "--max-worker-restart=60", "-o", "console_output_style=classic"),
        "-v" if options.verbose > 1 else "-q",
        *(["--impl-in-full"] if options.verbose else []),
        "--dist=load" if has_gateways else f"-n{workers()}",
        *spell(options, "impl-"),
        *options.extra,
    ]
    with tempfile.TemporaryDirectory() as memo:
        selection = dataclasses.replace(selection, memo=memo)
        return _checked(
            target, selection, [*arguments, f"--impl-memo={memo}"], options.impl_timeout
        )


def _checked(target: str, selection: Selection, arguments: list[str], timeout: float) -> int:
    def leaving_out(left_out: Iterable[LeftOut]) -> int | None:
        option = f"--impl-left-out={json.dumps(list(map(dataclasses.astuple, left_out)))}"
        code: int | None = isolated(_pytest, [*arguments, option], is_shown=True)
        return code

    # A class that crashes while it is built would take all of a worker's cases with it.
    members = survey(target, selection, timeout, in_full=False) if is_pattern(target) else []
    try:
        code = leaving_out(each for each in members if isinstance(each, LeftOut))
        if code is None and not members:
            # Finding a class's rule takes steps, and a crash in one of those is a fault too.
            isolated(_load, target, selection, timeout=timeout + SECONDS_TO_IMPORT)
    except Crash as crash:
        code = leaving_out([LeftOut.of(target, crash)])
    return 2 if code is None else code


def _load(target: str, selection: Selection) -> None:
    load([target], selection)


def _pytest(arguments: list[str]) -> int | None:
    """pytest's exit codes differ with -x and -n, so the report decides. None if a worker died."""
    import pytest

    from .watching import Watcher

    watcher, codes = Watcher(), pytest.ExitCode
    status, controller = pytest.main(arguments, plugins=[watcher]), watcher.controller
    if controller and controller.died_while_loading:
        return None
    if controller and controller.report and status not in (codes.USAGE_ERROR, codes.INTERNAL_ERROR):
        return int(controller.report.verdict.exit_code or (0 if status == codes.OK else 2))
    return 2
