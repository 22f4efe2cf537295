"""Plain tables for a terminal."""

from __future__ import annotations

import io

from rich import box
from rich.console import Console
from rich.table import Column, Table


def plain_table(*headings: str) -> Table:
    columns = [Column(heading, overflow="fold") for heading in headings]
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )


def table_text(table: Table, width: int, colour: bool = False) -> str:
    text = io.StringIO()
    Console(file=text, width=width, force_terminal=colour).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())
