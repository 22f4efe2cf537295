"""`optconform check`, `identify` and `list`.

They load optimizers only in processes of their own.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import queue
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Sequence

from optconform import conformance

from ..adapters.calls import require_sound_device
from ..errors import FAULT, NO_RULE, NOT_JUDGED, Crash, TargetError
from ..plugin import add_options, outputs, spell
from ..port.identification import Identification, identification_of
from ..port.loading import load, load_member, load_ports, members_for
from ..port.port import Hardware
from ..port.registry import is_pattern, name_of, registered, with_colon
from ..port.selection import Selection
from ..processes import Process, sharing_environment, worker_count
from ..report import phrase, printable
from ..report.terminal import progress_bar, rows_text
from ..results import LeftOut

_NEEDLESS_PLUGINS = [
    "cacheprovider",
    "faulthandler",
    "logging",
    "threadexception",
    "unraisableexception",
]
# These are meant for the user's own tests.
_PYTEST_VARIABLES = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_DISABLE_PLUGIN_AUTOLOAD")


def add_commands(commands: Any) -> None:
    target = {
        "metavar": "TARGET",
        "help": "a name, module:attr or file.py:attr; module:* for every optimizer in it",
    }
    parser = commands.add_parser(
        "check",
        help="run the conformance suite on one optimizer or several",
        epilog=(
            "Other arguments go to pytest, such as -k, -x, -n and --junitxml. Put them after "
            "TARGET."
        ),
        allow_abbrev=False,
    )
    parser.add_argument("targets", nargs="+", **target)
    add_options(parser.add_argument, "")
    parser.add_argument(
        "-v",
        "--verbose",
        action="count",
        default=0,
        help="show every hazard and reason in full; -vv lists each case too",
    )
    parser.set_defaults(run=check, impl_timeout=60.0)

    parser = commands.add_parser("identify", help="say which rule and variants an optimizer has")
    parser.add_argument("target", **target)
    add_options(parser.add_argument, "", "rule", "arg", "device", "timeout")
    parser.set_defaults(run=identify, impl_timeout=120.0)

    commands.add_parser("list", help="show the registered implementations").set_defaults(
        run=list_registered
    )


def check(options: argparse.Namespace) -> int:
    """Run the suite through pytest, in worker processes that an optimizer is free to crash."""
    junit = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    junit.add_argument("--junitxml", "--junit-xml")
    # Targets may also follow an option of ours.
    while options.extra and not options.extra[0].startswith("-"):
        options.targets.append(options.extra.pop(0))
    outputs.prepare(options, options.targets, junit.parse_known_args(options.extra)[0].junitxml)
    targets, selection = list(map(with_colon, options.targets)), Selection.of(options, {})
    # A bad baseline is refused before a library's survey.
    outputs.baseline_in(options, targets)
    for name in _PYTEST_VARIABLES:
        os.environ.pop(name, None)
    has_gateways = any(argument.startswith("--tx") for argument in options.extra)
    arguments = [
        *("--pyargs", conformance.__name__, *(f"--impl={x}" for x in targets)),
        # The user's own pytest settings are for the user's own tests.
        *("-c", os.devnull, f"--rootdir={os.path.dirname(conformance.__file__)}", "--noconftest"),
        *(word for plugin in _NEEDLESS_PLUGINS for word in ("-p", f"no:{plugin}")),
        # Its hook would look at each of a framework's thousands of imports.
        "--assert=plain",
        *("--disable-warnings", "--max-worker-restart=60", "-o", "console_output_style=classic"),
        "-v" if options.verbose > 1 else "-q",
        *(["--impl-in-full"] if options.verbose else []),
        "--dist=load" if has_gateways else f"-n{worker_count()}",
        *spell(options, "impl-"),
        *options.extra,
    ]

    def leaving_out(left_out: Sequence[LeftOut]) -> Any:
        with Process(None, is_shown=True) as process:
            surveyed = outputs.packed((left_out, selection.recognised))
            return process.call(_pytest, [*arguments, f"--impl-surveyed={surveyed}"])

    # A class that crashes while it is built would take all of a worker's cases with it.
    surveys = (_survey(x, selection, options.impl_timeout, False) for x in targets if is_pattern(x))
    left_out = [each for members in surveys for each in members if isinstance(each, LeftOut)]
    try:
        code = leaving_out(left_out)
    except Crash as crash:
        # Without workers, pytest's own process has died.
        if crash.result != FAULT or len(targets) > 1:
            raise
        code = leaving_out([LeftOut.of(targets[0], crash)])
    if code is None:
        crashed = _crashing([x for x in targets if not is_pattern(x)], selection, len(targets) == 1)
        code = leaving_out([*left_out, *crashed]) if crashed else None
    return 2 if code is None else int(code)


def _crashing(targets: Sequence[str], selection: Selection, is_alone: bool) -> list[LeftOut]:
    """Return the targets that crash while they load. A crash in a step is a fault."""
    crashed = []
    for target in targets:
        try:
            with Process(selection.hardware.timeout) as process:
                process.call(_loads, target, selection)
        except Crash as crash:
            if crash.result != FAULT and is_alone:
                raise
            crashed.append(
                LeftOut(target, FAULT if crash.result == FAULT else NOT_JUDGED, crash.reason)
            )
    return crashed


def _loads(target: str, selection: Selection) -> None:
    with contextlib.suppress(TargetError):
        load([target], selection)
    require_sound_device()


def _pytest(arguments: list[str]) -> int | None:
    """Run pytest, and return the report's exit code, or None if a worker died while loading."""
    import pytest

    from ..plugin.controller import Watcher

    watcher, codes = Watcher(), pytest.ExitCode
    status, controller = pytest.main(arguments, plugins=[watcher]), watcher.controller
    if controller and controller.died_while_loading:
        return None
    if controller and controller.report and status not in (codes.USAGE_ERROR, codes.INTERNAL_ERROR):
        return int(controller.report.exit_code or (0 if status == codes.OK else 2))
    return 2


def identify(options: argparse.Namespace) -> int:
    """Print the rule and variants of one class, or of each class of a library."""
    selection = Selection(
        options.impl_rule, options.impl_arg, needs_rule=True, hardware=Hardware(options.impl_device)
    )
    target = with_colon(options.target)
    if is_pattern(target):
        members = _survey(target, selection, options.impl_timeout)
        print(rows_text(("class", "rule", "details"), map(_row, members)))
    else:
        try:
            with Process(options.impl_timeout) as process:
                members = process.call(_identified, target, selection, True)
        except Crash as crash:
            if crash.result != FAULT:
                raise
            print(printable(f"{name_of(target)}: {crash}"))
            return 1
        print(*members, sep="\n")
    found = [member for member in members if isinstance(member, Identification)]
    results = [member.result for member in members if isinstance(member, LeftOut)]
    if FAULT in results or not all(each.exact for each in found):
        return 1
    return 0 if found and NOT_JUDGED not in results else 2


def _row(member: Identification | LeftOut) -> tuple[str, str, str]:
    if isinstance(member, LeftOut):
        return member.name, member.result, member.reason
    details = "; ".join(filter(None, [phrase("", member.variants), *member.departures]))
    return member.name, str(member.rule), details


def _identified(target: str, selection: Selection, in_full: bool) -> list[Identification]:
    """Load and identify a target. Unless `in_full`, only its rule is found."""
    return [identification_of(port, in_full) for port in load_ports([target], selection)]


def _member(target: str, selection: Selection, in_full: bool) -> tuple[Any, dict[str, Any]]:
    """Identify one class of a library, and also return what need not be found out again."""
    found = load_member(target, selection)
    require_sound_device()
    member = found if isinstance(found, LeftOut) else identification_of(found[0], in_full)
    return member, selection.recognised


def _survey(pattern: str, selection: Selection, timeout: float, in_full: bool = True) -> list[Any]:
    """Identify each member of a library, side by side. Progress goes to standard error."""
    os.environ.update(sharing_environment())
    idle: queue.SimpleQueue[Process] = queue.SimpleQueue()
    done, fresh = itertools.count(1), replace(selection, recognised={})

    def look_at(target: str) -> Any:
        process = idle.get()
        try:
            member, recognised = process.call(_member, target, fresh, in_full)
            selection.recognised.update(recognised)
        except TargetError as error:
            member = LeftOut.of(target, error)
        finally:
            idle.put(process)
        count = next(done)
        show(count / len(targets))
        if not sys.stderr.isatty():
            result = member.result if isinstance(member, LeftOut) else member.rule or NO_RULE
            sys.stderr.write(printable(f"[{count}/{len(targets)}] {member.name}: {result}") + "\n")
        return member

    with ThreadPoolExecutor(worker_count()) as threads, contextlib.ExitStack() as stack:
        processes = [stack.enter_context(Process(timeout)) for _ in range(worker_count())]
        show = stack.enter_context(progress_bar("Identifying"))
        show(0)
        # Each process imports the library meanwhile.
        targets, *_ = threads.map(lambda x: x.call(members_for, pattern, fresh), processes)
        for process in processes:
            idle.put(process)
        return list(threads.map(look_at, targets))


def list_registered(options: argparse.Namespace) -> int:
    """Print each registered target, and whether it is usable here."""
    rows = []
    with Process(300) as process:
        for name in registered():
            try:
                found = process.call(_identified, name, Selection(), False)
                rows.append(
                    (name, "yes", ", ".join(dict.fromkeys(x.rule or "none" for x in found)))
                )
            except TargetError as error:
                rows.append((name, "no", error.reason))
    print(rows_text(("name", "usable", "rules, or what is missing"), rows))
    return 0
