"""`optconform list`: what is registered, and whether it is usable here."""

from __future__ import annotations

import argparse
import contextlib
import shutil
from typing import Any

from optconform.analysis.errors import TargetError
from optconform.ports.registry import registered
from optconform.ports.selection import Selection
from optconform.ports.targets import load_ports
from optconform.report.tables import rows_text

from .isolation import Isolated


def add_commands(commands: Any) -> None:
    commands.add_parser("list", help="show the registered implementations").set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    with contextlib.closing(Isolated()) as process:
        rows = [_row(name, process) for name in registered()]
    headings = "name", "usable", "rules, or what is missing"
    print(rows_text(headings, rows, shutil.get_terminal_size((130, 0)).columns))
    return 0


def _row(name: str, process: Isolated) -> tuple[str, str, str]:
    try:
        return name, "yes", process.call(_rules_of, name, timeout=300)
    except TargetError as error:
        return name, "no", str(error).splitlines()[0].split("usable here: ")[-1]


def _rules_of(name: str) -> str:
    ports = load_ports([name], Selection())
    return ", ".join(dict.fromkeys(port.rule_name or "none" for port in ports))
