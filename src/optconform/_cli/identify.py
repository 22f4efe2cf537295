"""`optconform identify`: which rule and variants a class implements, or each of a library's."""

from __future__ import annotations

import argparse
import shutil
from typing import Any

from optconform.analysis.errors import Crash
from optconform.analysis.results import FAULT, NOT_JUDGED, LeftOut
from optconform.plugin.options import add_options
from optconform.ports.hardware import Hardware
from optconform.ports.identification import Identification, identification_of
from optconform.ports.library import is_pattern
from optconform.ports.registry import with_colon
from optconform.ports.selection import Selection, name_of
from optconform.ports.targets import load_ports
from optconform.report.tables import rows_text
from optconform.report.text import phrase, printable

from .check import TARGET
from .isolation import isolated
from .survey import survey


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("identify", help="say which rule and variants a port implements")
    parser.add_argument("target", **TARGET)
    add_options(parser.add_argument, "", "rule", "arg", "device", "timeout")
    parser.set_defaults(run=run, impl_timeout=120.0)


def run(options: argparse.Namespace) -> int:
    hardware = Hardware(options.impl_device)
    selection = Selection(options.impl_rule, options.impl_arg, needs_rule=True, hardware=hardware)
    timeout = options.impl_timeout
    target = with_colon(options.target)
    if is_pattern(target):
        members = survey(target, selection, timeout)
        headings, width = ("class", "rule", "details"), shutil.get_terminal_size((130, 0)).columns
        print(rows_text(headings, map(_row, members), width))
    else:
        try:
            members = isolated(_identify, target, selection, timeout=timeout)
        except Crash as crash:
            print(printable(f"{name_of(target)}: {crash}"))
            return 1
        print(*members, sep="\n")
    found = [member for member in members if isinstance(member, Identification)]
    results = [member.result for member in members if isinstance(member, LeftOut)]
    if FAULT in results or not all(each.exact for each in found):
        return 1
    return 0 if found and NOT_JUDGED not in results else 2


def _identify(target: str, selection: Selection) -> list[Identification]:
    return list(map(identification_of, load_ports([target], selection)))


def _row(member: Identification | LeftOut) -> tuple[str, str, str]:
    if isinstance(member, LeftOut):
        return member.name, member.result, member.reason
    details = "; ".join(filter(None, [phrase("", member.variants), *member.departures]))
    return member.name, str(member.rule), details
