"""Plain tables for a terminal."""

from __future__ import annotations

import io
from typing import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .text import printable


def plain_table(*headings: str) -> Table:
    columns = [Column(heading, overflow="fold") for heading in headings]
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )


def table_text(table: Table, width: int, colour: bool = False) -> str:
    text = io.StringIO()
    Console(file=text, width=width, force_terminal=colour).print(table)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def rows_text(headings: Sequence[str], rows: Iterable[Sequence[str]], width: int) -> str:
    """A table of plain text, in which only the last column wraps."""
    table = plain_table(*headings)
    for column in table.columns[:-1]:
        column.no_wrap = True
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table_text(table, width)
