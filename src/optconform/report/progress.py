"""A progress bar on stderr, for a person who is watching."""

from __future__ import annotations

import contextlib
from typing import Callable, Iterator

from rich.console import Console
from rich.progress import Progress


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """It appears when it is first told the share that is done, and leaves no trace."""
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(title, total=1)

    def show(share: float) -> None:
        bar.update(task, completed=share)
        if console.is_interactive or console.is_jupyter:
            bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
