"""`optconform identify`: which rule and variants a class implements, or each of a library's."""

from __future__ import annotations

import argparse
import shutil
from typing import Any

from optconform.conformance.analysis.results import LeftOut
from optconform.conformance.plugin.options import add_options
from optconform.conformance.ports.identification import Identification, identification_of
from optconform.conformance.ports.library import is_pattern
from optconform.conformance.ports.targets import Selection, load_ports
from optconform.conformance.report.tables import rows_text
from optconform.conformance.report.text import phrase

from .check import TARGET
from .isolation import isolated
from .survey import survey


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("identify", help="say which rule and variants a port implements")
    parser.add_argument("target", **TARGET)
    add_options(parser.add_argument, "", "rule", "arg", "timeout")
    parser.set_defaults(run=run, impl_timeout=120.0)


def run(options: argparse.Namespace) -> int:
    selection, timeout = Selection(options.impl_rule, options.impl_arg), options.impl_timeout
    if is_pattern(options.target):
        members = survey(options.target, selection, timeout)
        found = [member for member in members if isinstance(member, Identification)]
        headings, width = ("class", "rule", "details"), shutil.get_terminal_size((130, 0)).columns
        print(rows_text(headings, map(_row, members), width))
    else:
        found = isolated(_identify, options.target, selection, timeout=timeout)
        print(*found, sep="\n")
    return int(not all(each.exact for each in found)) if found else 2


def _identify(target: str, selection: Selection) -> list[Identification]:
    return list(map(identification_of, load_ports([target], selection)))


def _row(member: Identification | LeftOut) -> tuple[str, str, str]:
    if isinstance(member, LeftOut):
        return member.name, member.result, member.reason
    details = "; ".join(filter(None, [phrase("", member.variants), *member.departures]))
    return member.name, str(member.rule), details
