"""Processes that play a port side by side. Any of them is free to raise, crash or hang."""

from __future__ import annotations

import atexit
import contextlib
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Any, Callable, Mapping

from optconform.lifeline import guarded

from ..adapters.calls import OBSERVERS, PortError, calling
from ..adapters.shards import Team
from ..analysis.errors import NotRun, SkipKind, TargetError, Violation
from ..analysis.results import Problem
from .blame import one_line, problem_of
from .port import Port
from .registry import find_target

# Each rank calls it with its own copy of the port, and its number.
Job = Callable[[Port, int], Any]

HUNG, _CRASHED = "a rank hung", "a rank crashed"
_USUAL_TIMEOUT, _SECONDS_TO_IMPORT = 60.0, 60.0
# Once one rank has raised, the others raise as soon, or else they are waiting for it.
_SECONDS_TO_FOLLOW = 2.0
_START = "import sys; from optconform.ports.ranks import serve; serve(int(sys.argv[1]))"
# The ranks of the port that last needed any.
_live: _Ranks | None = None


class RankFailed(Violation):
    """It `is_refusal` if the constructor or the first step raised, and did so on every rank."""

    def __init__(self, problem: Problem, is_refusal: bool = False) -> None:
        super().__init__(problem.detail)
        self.problem, self.is_refusal = problem, is_refusal


def on_ranks(port: Port, count: int, job: Job) -> list[Any]:
    """The answer of each process. They are kept for the next job, unless anything goes wrong."""
    global _live
    team = port.api.team_class
    team.require_devices(port.hardware.device, count)
    if _live and _live.port is not port.having(()):
        release()
    _live = _live or _Ranks(port.having(()), team)
    try:
        return _live.run(port, count, job)
    except BaseException:
        release()
        raise


@atexit.register
def release() -> None:
    global _live
    live, _live = _live, None
    if live:
        live.close()


class _Ranks:
    def __init__(self, port: Port, team: type[Team]) -> None:
        self.port, self._team, self._scopes = port, team, contextlib.ExitStack()
        self._folder = self._scopes.enter_context(tempfile.TemporaryDirectory())
        self._pipes: list[Connection] = []
        self._count = self._meetings = 0

    def close(self) -> None:
        self._scopes.close()

    def run(self, port: Port, count: int, job: Job) -> list[Any]:
        size, is_new = self._team.processes(count), False
        message = _pickled((port.for_another_process(), job))
        while len(self._pipes) < size:
            is_new = self._start() or is_new
        self._meetings += count != self._count
        self._count, meeting = count, os.path.join(self._folder, str(self._meetings))
        for rank, pipe in enumerate(self._pipes[:size]):
            # One that has died shows when it is listened to.
            with contextlib.suppress(ConnectionError):
                pipe.send(((rank, size, meeting), message))
        # Sooner than the watchdog of the whole case.
        patience = 0.8 * (port.hardware.timeout or _USUAL_TIMEOUT)
        return self._answers(size, patience, _SECONDS_TO_IMPORT * is_new)

    def _start(self) -> bool:
        """Returns whether it is a new interpreter, which has yet to import everything."""
        ours, theirs = multiprocessing.Pipe()
        self._pipes.append(self._scopes.enter_context(ours))
        hardware = self.port.hardware
        variables = self._team.environment(hardware.device, hardware.ranks or 1)
        forks = self._team.can_fork(hardware.device)
        with theirs:
            process: Any = (_Forked if forks else _spawned)(theirs, variables)
        self._scopes.callback(process.wait)
        self._scopes.callback(process.kill)
        self._scopes.enter_context(guarded(process.pid))
        ours.send(None if forks else (sys.path, self.port.target))
        return not forks

    def _answers(self, size: int, patience: float, head_start: float) -> list[Any]:
        waiting = {pipe: rank for rank, pipe in enumerate(self._pipes[:size])}
        answers: dict[int, Any] = {}
        raised: dict[int, RankFailed] = {}
        doing, deadline = [""] * size, time.monotonic() + patience + head_start
        while waiting and time.monotonic() < deadline:
            with calling("the ranks"):
                ready: list[Any] = wait(list(waiting), 0.1)
            for pipe in ready:
                rank = waiting[pipe]
                kind, content = _received(pipe, rank, doing[rank])
                if kind == "doing":
                    doing[rank] = content
                elif kind == "answer":
                    answers[waiting.pop(pipe)] = content
                elif isinstance(content, RankFailed):
                    raised[waiting.pop(pipe)] = content
                else:
                    raise content
                deadline = time.monotonic() + (_SECONDS_TO_FOLLOW if raised else patience)
        if raised:
            raise _first_of(raised, size)
        if waiting:
            calls = next(filter(None, doing), "its own code")
            detail = f"nothing happened in {calls} for {patience:.2g} s"
            raise RankFailed(Problem(HUNG, detail, trigger=HUNG))
        return [answers[rank] for rank in range(size)]


def _pickled(content: Any) -> bytes:
    try:
        import cloudpickle
    except ImportError:
        raise NotRun(SkipKind.SUITE, "start ranks without: pip install cloudpickle") from None
    try:
        return bytes(cloudpickle.dumps(content))
    except (TypeError, pickle.PicklingError) as error:
        raise NotRun(SkipKind.SUITE, f"hand this port to a rank ({one_line(error)})") from error


def _received(pipe: Connection, rank: int, doing: str) -> tuple[str, Any]:
    try:
        kind, content = pipe.recv()
    except (EOFError, ConnectionError):
        detail = f"rank {rank} died{doing and f' in {doing}'}, as on a segfault or an abort"
        raise RankFailed(Problem(_CRASHED, detail, trigger=_CRASHED)) from None
    return kind, _from_parts(*content) if kind == "error" else content


def _first_of(raised: Mapping[int, RankFailed], size: int) -> RankFailed:
    rank, first = next(iter(raised.items()))
    where = "every rank" if len(raised) == size else f"rank {rank}"
    problem = replace(first.problem, headline=f"{first.problem.headline} on {where}")
    return RankFailed(problem, len(raised) == size and all(x.is_refusal for x in raised.values()))


def _spawned(pipe: Connection, variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Not through multiprocessing, which would run its user's script again."""
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        [sys.executable, "-c", _START, str(pipe.fileno())],
        env={**os.environ, **variables},
        pass_fds=[pipe.fileno()],
        stdin=quiet,
        stdout=quiet,
        stderr=quiet,
        start_new_session=True,
    )


class _Forked:
    """It starts a hundred times as fast as a new interpreter does."""

    def __init__(self, pipe: Connection, variables: Mapping[str, str]) -> None:
        self.pid = os.fork()
        if self.pid:
            return
        try:
            os.setsid()
            os.environ.update(variables)
            gc.freeze()
            # A guard, or pytest's controller, learns of a death when a pipe closes.
            nowhere = os.open(os.devnull, os.O_RDWR)
            for name in os.listdir("/proc/self/fd"):
                with contextlib.suppress(OSError):
                    is_channel = os.readlink(f"/proc/self/fd/{name}").startswith(("pipe", "socket"))
                    if int(name) < 3 or (is_channel and int(name) != pipe.fileno()):
                        os.dup2(nowhere, int(name))
            serve(pipe.fileno())
        finally:
            os.kill(os.getpid(), signal.SIGKILL)

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def wait(self) -> None:
        os.waitpid(self.pid, 0)


def serve(descriptor: int) -> None:
    """A rank's whole life. After an error it stays, so that its peers see no second error."""
    pipe, seat = Connection(descriptor), None
    warnings.simplefilter("ignore")
    OBSERVERS[:] = [lambda doing: pipe.send(("doing", doing))]
    origin = pipe.recv()
    if origin:
        sys.path[:], target = origin
        # An object that was handed over in Python has only a label, and is pickled.
        with contextlib.suppress(TargetError):
            find_target(target)
    while True:
        earlier, (seat, message) = seat, pipe.recv()
        try:
            port, job = pickle.loads(message)
            if seat != earlier:
                port.api.team_class.join(port.hardware.device, *seat)
            pipe.send(("answer", job(port, seat[0])))
        except PortError as raised:
            pipe.send(("error", _parts(RankFailed(problem_of(raised)))))
        except (NotRun, Violation) as error:
            pipe.send(("error", _parts(error)))
        except Exception as error:
            pipe.send(("error", _parts(RuntimeError(f"on a rank: {one_line(error)}"))))


def _parts(error: Exception) -> tuple[Any, ...]:
    """Pickle would call an exception's constructor with its message."""
    return type(error), error.args, vars(error)


def _from_parts(kind: type[Exception], arguments: Any, attributes: Any) -> Exception:
    error = kind.__new__(kind, *arguments)
    vars(error).update(attributes)
    return error
