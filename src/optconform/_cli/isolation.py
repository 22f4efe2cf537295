"""Run a function that loads a port in a process of its own, which the port is free to crash."""

from __future__ import annotations

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
import warnings
from typing import Any, Callable

from optconform.adapters import APIS
from optconform.adapters.calls import CONSTRUCTING, IMPORTING, OBSERVERS
from optconform.analysis.errors import Crash, TargetError, TooSlow
from optconform.lifeline import guarded
from optconform.plugin.cores import collect_less_often

# Each worker holds a whole framework in memory.
_MOST_WORKERS = 4
# For an interrupted run to write its report. pytest-xdist gives a hung worker ten of them.
_SECONDS_TO_STOP = 15


def workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_WORKERS)


def isolated(
    function: Callable[..., Any],
    *arguments: Any,
    timeout: float | None = None,
    is_shown: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Any:
    with contextlib.closing(Isolated(is_shown)) as process:
        return process.call(function, *arguments, timeout=timeout, progress=progress)


class Isolated:
    """A process that takes one call after another, and is replaced if one brings it down.

    Its output is muted, unless it `is_shown`. Then it also gets time to finish when interrupted.
    """

    def __init__(self, is_shown: bool = False) -> None:
        self._is_shown = is_shown
        self._process: Any = None
        self._guard = contextlib.ExitStack()
        self._is_closed = False

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        timeout: float | None,
        progress: Callable[[float], None] | None = None,
    ) -> Any:
        """The function's last argument then reaches `progress`. Each call renews the timeout."""
        if self._is_closed:
            raise KeyboardInterrupt
        if self._process is None:
            self._start()
        try:
            self._pipe.send((function, arguments, bool(progress)))
            message = self._next_message(timeout)
            while progress and isinstance(message, float):
                progress(message)
                message = self._next_message(timeout)
            answer, error = message
        except (EOFError, ConnectionError):
            # The suite ends its own process when a case hangs.
            how = "crashed or hung" if self._is_shown else "crashed"
            raise self._ended(how, "its process died") from None
        except KeyboardInterrupt:
            if self._is_shown:
                os.kill(self._process.pid, signal.SIGINT)
                self._pipe.poll(_SECONDS_TO_STOP)
            raise
        if error:
            raise error
        return answer

    def _next_message(self, timeout: float | None) -> Any:
        if not self._pipe.poll(timeout):
            self._wait_out(timeout or 0)
        return self._pipe.recv()

    def _start(self) -> None:
        context: Any = multiprocessing.get_context("fork" if _can_fork() else "spawn")
        self._pipe, theirs = context.Pipe()
        self._call = context.RawValue(_Call)
        self._process = context.Process(target=_serve, args=(theirs, self._call, self._is_shown))
        self._process.start()
        self._guard.enter_context(guarded(self._process.pid))
        theirs.close()

    def _wait_out(self, timeout: float) -> None:
        """The time is up. That is a hang only if one call has taken half of it."""
        since = self._call.since
        if self._pipe.poll(max(since + timeout / 2 - time.time(), 0)):
            return
        if self._call.since == since:
            raise self._ended("hung", f"it was stopped after {timeout:g} s")
        self._stop()
        raise TooSlow(f"it took more than {timeout:g} s; allow more with --timeout")

    def _ended(self, how: str, detail: str) -> TargetError:
        doing = self._call.doing.decode()
        self._stop()
        if self._is_shown and sys.stderr.isatty():
            # Its progress bar had hidden the cursor.
            print("\x1b[?25h", file=sys.stderr)
        kind = TargetError if doing in ("", IMPORTING, CONSTRUCTING) else Crash
        return kind(f"the port {how}{f' in {doing}' if kind is Crash else ''}: {detail}")

    def close(self) -> None:
        self._is_closed = True
        self._stop()

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            self._guard.close()
            process.join()


def _can_fork() -> bool:
    """That spares importing the suite again. A framework's threads would not survive it."""
    has_framework = any(api.framework.module in sys.modules for api in APIS if api.packages)
    return sys.platform == "linux" and threading.active_count() == 1 and not has_framework


class _Call(ctypes.Structure):
    """The call into a port that is under way, in memory that outlasts a crash."""

    _fields_ = (("doing", ctypes.c_char * 64), ("since", ctypes.c_double))

    def note(self, doing: str) -> None:
        self.doing, self.since = doing.encode()[:63], time.time()


def _serve(pipe: Any, call: _Call, is_shown: bool) -> None:
    if os.name == "posix":
        os.setsid()
    if is_shown:
        sys.stdin = os.fdopen(0, closefd=False)
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
        # A shell starts a background job with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    else:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        warnings.simplefilter("ignore")
    collect_less_often()
    OBSERVERS.append(call.note)
    while True:
        function, arguments, tells_progress = pipe.recv()
        if tells_progress:
            arguments += (pipe.send,)
        try:
            pipe.send((function(*arguments), None))
        except (TargetError, BrokenPipeError) as error:
            pipe.send((None, error))
        except Exception:
            pipe.send((None, TargetError(traceback.format_exc())))
