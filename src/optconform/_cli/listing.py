"""`optconform list`: what is registered, and whether it is usable here."""

from __future__ import annotations

import argparse
import shutil
from typing import Any

from optconform.analysis.errors import TargetError
from optconform.ports.registry import registered
from optconform.ports.selection import Selection
from optconform.ports.targets import load_ports
from optconform.report.tables import rows_text

from .isolation import isolated


def add_commands(commands: Any) -> None:
    commands.add_parser("list", help="show the registered implementations").set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    names = list(registered())
    try:
        rows = isolated(_rows, names, timeout=300)
    except TargetError:
        rows = [_alone(name) for name in names]
    headings = "name", "usable", "rules, or what is missing"
    print(rows_text(headings, rows, shutil.get_terminal_size((130, 0)).columns))
    return 0


def _alone(name: str) -> tuple[str, ...]:
    """One registration brought its process down, so find out which."""
    try:
        return tuple(isolated(_rows, [name], timeout=120)[0])
    except TargetError as error:
        return name, "no", str(error)


def _rows(names: list[str]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name in names:
        try:
            ports = load_ports([name], Selection())
        except TargetError as error:
            rows.append((name, "no", str(error).splitlines()[0].split("usable here: ")[-1]))
        else:
            rows.append(
                (name, "yes", ", ".join(dict.fromkeys(port.rule_name or "none" for port in ports)))
            )
    return rows
