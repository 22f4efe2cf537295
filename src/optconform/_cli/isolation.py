"""Run a function that loads a port in a process of its own, with its chatter muted."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import traceback
import warnings
from typing import Any, Callable

from optconform.conformance.analysis.errors import TargetError

# Each worker holds a whole framework in memory.
_MOST_WORKERS = 4


def workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)


def isolated(function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
    with contextlib.closing(Isolated()) as process:
        return process.call(function, *arguments, timeout=timeout)


class Isolated:
    """A process that takes one call after another, and is replaced if one brings it down."""

    def __init__(self) -> None:
        self._process: Any = None
        self._is_closed = False

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float | None) -> Any:
        if self._is_closed:
            raise KeyboardInterrupt
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,))
            self._process.start()
            theirs.close()
        try:
            self._pipe.send((function, arguments))
            if not self._pipe.poll(timeout):
                self._stop()
                raise TargetError(f"the port hung, and was stopped after {timeout:g} s")
            answer, error = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._stop()
            raise TargetError("the port crashed: its process died") from None
        if error:
            raise TargetError(error)
        return answer

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.join()


def _serve(pipe: Any) -> None:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    warnings.simplefilter("ignore")
    while True:
        function, arguments = pipe.recv()
        try:
            pipe.send((function(*arguments), None))
        except TargetError as error:
            pipe.send((None, str(error)))
        except Exception:
            pipe.send((None, traceback.format_exc()))
