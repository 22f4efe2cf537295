"""A progress bar on stderr, for a person who is watching."""

from __future__ import annotations

import contextlib
import time
from typing import IO, Callable, Iterator

from rich.console import Console
from rich.progress import Progress

# Some CI services stop a job that prints nothing.
_SECONDS_BETWEEN_LINES = 60


@contextlib.contextmanager
def progress_bar(title: str, file: IO[str] | None = None) -> Iterator[Callable[[float], None]]:
    """It appears when it is first told the share that is done, and leaves no trace.

    A log gets a line now and then instead.
    """
    console, told = Console(file=file, stderr=True), time.monotonic()
    bar = Progress(
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(title, total=1)

    def show(share: float) -> None:
        nonlocal told
        bar.update(task, completed=share)
        if console.is_interactive or console.is_jupyter:
            bar.start()
        elif time.monotonic() - told > _SECONDS_BETWEEN_LINES:
            told = time.monotonic()
            console.out(f"{title}: {share:.0%}", highlight=False)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
