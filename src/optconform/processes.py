"""The supervisor for every process in which an optimizer is free to crash or hang.

The commands, a library's survey, the ranks of a sharded case and the trial run of a script all use
it. Only the workers that run cases are pytest-xdist's.
"""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import os
import pathlib
import signal
import subprocess
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, Callable, ContextManager

from .adapters import APIS
from .adapters.calls import CONSTRUCTING, IMPORTING, OBSERVERS, quietly
from .errors import Crash, Ending, TargetError
from .lifeline import guarded

# Beyond the timeout, for what is no call into the optimizer, such as importing a framework.
SECONDS_TO_IMPORT = 30
# For an interrupted run to write its report. pytest-xdist gives a hung worker ten of them.
_SECONDS_TO_STOP = 15
# Idle threads of BLAS and OpenMP spin. Beside another process's, that makes a small matrix product
# so slow that a correct optimizer seems to hang. And glibc hands freed memory back at once, so that
# each case would pay for the same pages again.
_SHARING = {
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "PASSIVE",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_TOP_PAD_": str(16 << 20),
}
# What one worker takes with a framework and a CUDA context, and of a card.
_WORKER_BYTES, _CARD_BYTES = 2 << 30, 1 << 30
_CONTAINER_MEMORY = pathlib.Path("/sys/fs/cgroup/memory.max")


def sharing_environment() -> dict[str, str]:
    """Return the variables for processes that share the cores. What the user has set stays."""
    return {name: os.environ.get(name, value) for name, value in _SHARING.items()}


def worker_count() -> int:
    """Return one for each core, but at most four, as each holds a whole framework in memory."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, 4, most_workers())


def most_workers() -> int:
    """Return how many workers fit into the memory, and into that of the fullest NVIDIA card."""
    limits = [1024.0]
    with contextlib.suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / _WORKER_BYTES)
        limits.append(int(_CONTAINER_MEMORY.read_text()) / _WORKER_BYTES)
    with contextlib.suppress(ValueError, OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
        mebibytes = subprocess.check_output(query, timeout=10, stderr=subprocess.DEVNULL).split()
        limits += [(int(free) << 20) / _CARD_BYTES for free in mebibytes]
    return max(1, int(min(limits)))


def spare_the_gpu() -> None:
    """Keep TensorFlow and JAX from claiming a card's memory in each process, as they first run.

    An optimizer may start its framework as it is imported, so call this before that.
    """
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def collect_less_often() -> None:
    """Slow the garbage collector down. While a framework traces, it costs a tenth of a run."""
    gc.set_threshold(50_000)


class Process(ContextManager["Process"]):
    """A process that takes one call after another, and is replaced if one brings it down.

    It has hung if a call into the optimizer takes `timeout` seconds. Its output is muted, unless it
    `is_shown`. It is forked if that is safe, or if it `forks` whatever this process has imported.
    Neither it nor its children outlive this process, however that ends.
    """

    def __init__(self, timeout: float | None, is_shown: bool = False, forks: bool = False) -> None:
        self._timeout, self._is_shown, self._forks = timeout, is_shown, forks
        self._running, self._is_closed = contextlib.ExitStack(), False
        self._start()

    def __exit__(self, *error: object) -> None:
        self._is_closed = True
        self._running.close()

    def _start(self) -> None:
        # A framework's threads would not survive a fork.
        has_framework = any(api.framework.module in sys.modules for api in APIS if api.packages)
        is_safe = sys.platform == "linux" and threading.active_count() == 1 and not has_framework
        forks = self._forks or is_safe
        context: Any = multiprocessing.get_context("fork" if forks else "spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, self._is_shown, forks))
        # A new interpreter would otherwise run the user's script again.
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            with theirs:
                self._process.start()
        finally:
            sys.modules["__main__"] = main
        self._running.callback(self._process.join)
        self._running.enter_context(guarded(self._process.pid))
        self._running.callback(self._process.kill)

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        progress: Callable[[float], None] | None = None,
    ) -> Any:
        """Call a function there, and return its answer or raise its error. A death raises `Crash`.

        With `progress`, the function gets one more argument, whose calls are passed on to that.
        """
        if self._is_closed:
            raise KeyboardInterrupt
        if not self._process.is_alive():
            self._start()
        doing = ""
        try:
            self._pipe.send((function, arguments, bool(progress)))
            while self._pipe.poll(
                self._timeout and self._timeout + SECONDS_TO_IMPORT * (doing in ("", IMPORTING))
            ):
                message = self._pipe.recv()
                if isinstance(message, str):
                    doing = message
                elif progress and isinstance(message, float):
                    progress(message)
                else:
                    break
            else:
                raise self._crash("hung", doing, f"it was stopped after {self._timeout:g} s")
        except (EOFError, ConnectionError):
            # The suite ends its own process when a case hangs.
            how = "crashed or hung" if self._is_shown else "crashed"
            raise self._crash(how, doing, "its process died") from None
        except KeyboardInterrupt:
            if self._is_shown:
                os.kill(self._process.pid, signal.SIGINT)
                self._await_last_answer()
            raise
        if isinstance(message[1], Crash):
            # Its device is unusable, so the next call needs a new process.
            self._running.close()
        if message[1]:
            raise message[1]
        return message[0]

    def _await_last_answer(self) -> None:
        """Give an interrupted run the time to write its report."""
        with contextlib.suppress(EOFError, ConnectionError):
            while self._pipe.poll(_SECONDS_TO_STOP) and not isinstance(self._pipe.recv(), tuple):
                pass

    def _crash(self, how: str, doing: str, detail: str) -> Crash:
        self._running.close()
        if self._is_shown and sys.stderr.isatty():
            # Its progress bar had hidden the cursor.
            print("\x1b[?25h", file=sys.stderr)
        return Crash(how, "" if doing in (IMPORTING, CONSTRUCTING) else doing, detail)


@quietly()
def _serve(pipe: Connection, is_shown: bool, is_forked: bool) -> None:
    """Answer calls for ever, and tell the parent of each call into the optimizer."""
    if os.name == "posix":
        os.setsid()
    if is_shown:
        sys.stdin = os.fdopen(0, closefd=False)
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)  # type: ignore[union-attr]
        # A shell starts a background job with this signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
    else:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in {1, 2, *(_inherited_channels() if is_forked else ())} - {pipe.fileno()}:
            os.dup2(nowhere, descriptor)
    spare_the_gpu()
    gc.freeze()
    collect_less_often()
    OBSERVERS[:] = [pipe.send]
    while True:
        function, arguments, tells_progress = pipe.recv()
        try:
            pipe.send((function(*arguments, *([pipe.send] if tells_progress else [])), None))
        except (TargetError, Ending, BrokenPipeError) as error:
            pipe.send((None, error))
        except Exception:
            pipe.send((None, TargetError(traceback.format_exc())))


def _inherited_channels() -> list[int]:
    """List the open pipes and sockets. A guard, or pytest, learns of a death when one closes."""
    files = pathlib.Path("/proc/self/fd").iterdir()
    return [int(file.name) for file in files if file.is_fifo() or file.is_socket()]
