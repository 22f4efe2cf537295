"""Run a trial on several ranks side by side. Any of them is free to raise, crash or hang."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import pathlib
import pickle
import tempfile
from concurrent import futures
from dataclasses import replace
from typing import Any, Mapping, Sequence, cast

from ..adapters.base import Setup, Sharding, parts_of_device
from ..adapters.calls import calling, one_line
from ..adapters.capabilities import Capability, Mode
from ..errors import Crash, Failure, Inconclusive, NotOffered, PortError, RankHung, TargetError
from ..port.port import Port, Training
from ..port.registry import find_target
from ..processes import Process
from ..trial import Recording, Trial

# Once one rank has raised, the others raise as soon, or else they are waiting for it.
_SECONDS_TO_FOLLOW = 2.0
# The ranks of the one optimizer that last needed any. Starting them takes long.
_LIVE: dict[Port, _Ranks] = {}


def record_on_ranks(
    port: Port,
    trial: Trial,
    mode: Mode,
    sharding: Sharding,
    folder: pathlib.Path | None = None,
    earlier: Recording | None = None,
) -> list[Recording]:
    """Return each process's view of the whole weights.

    `folder` gets a checkpoint at the end. With an `earlier` recording, the run resumes from that.
    """
    plain, setup = port.having(()), Setup(mode, sharding=sharding)
    port.api.team_class.require_devices(port.hardware.device, sharding.ranks)
    try:
        import cloudpickle

        job = cloudpickle.dumps((replace(port, against=None), trial, setup, folder, earlier))
    except (ImportError, TypeError, pickle.PicklingError) as error:
        raise Inconclusive(f"cloudpickle cannot hand it to a rank ({one_line(error)})") from error
    if plain not in _LIVE:
        release()
        _LIVE[plain] = _Ranks(plain)
    try:
        return [Recording(trial, *answer) for answer in _LIVE[plain].run(sharding.ranks, job)]
    except BaseException:
        release()
        raise


@atexit.register
def release() -> None:
    """Stop all ranks."""
    while _LIVE:
        _LIVE.popitem()[1].running.close()


class _Ranks:
    """The processes of one optimizer, which form a new group whenever their number changes."""

    def __init__(self, port: Port) -> None:
        self._port, self.running = port, contextlib.ExitStack()
        self._folder = self.running.enter_context(tempfile.TemporaryDirectory())
        self._processes: list[Process] = []
        self._size = self._meetings = 0

    def run(self, count: int, job: bytes) -> list[Any]:
        port, team, hardware = self._port, self._port.api.team_class, self._port.hardware
        size = count if Capability.PROCESSES in port.api.has else 1
        if size != self._size:
            self._on_each([(team.leave,)] * self._size)
            self._meetings, self._size = self._meetings + 1, size
        while len(self._processes) < size:
            # A rank has hung sooner than the whole case has.
            process = Process(0.8 * (hardware.timeout or 60), forks=team.can_fork(hardware.device))
            self._processes.append(self.running.enter_context(process))
        start = port.target, team.environment(hardware.device, hardware.ranks or 1)
        meeting = f"{self._folder}/{self._meetings}"
        return self._on_each([(_run_rank, *start, (i, size, meeting), job) for i in range(size)])

    def _on_each(self, jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Have the first ranks each call a function with its arguments, all at the same time."""
        threads = futures.ThreadPoolExecutor(len(jobs) or 1)
        calls = [threads.submit(x.call, *job) for x, job in zip(self._processes, jobs)]
        threads.shutdown(wait=False)
        while not all(x.done() for x in calls) and not any(
            x.done() and x.exception() for x in calls
        ):
            with calling("the ranks"):
                futures.wait(calls, 0.1, futures.FIRST_EXCEPTION)
        done = futures.wait(calls, _SECONDS_TO_FOLLOW).done
        errors = {
            rank: call.exception()
            for rank, call in enumerate(calls)
            if call in done and call.exception()
        }
        if errors:
            raise self._ending(errors, len(jobs))
        return [call.result() for call in calls]

    def _ending(self, errors: Mapping[int, Any], size: int) -> BaseException:
        """Return what ends the case.

        A death explains the errors of the ranks that it left waiting.
        """
        rank, error = min(errors.items(), key=lambda item: not isinstance(item[1], Crash))
        if isinstance(error, Crash):
            kind = RankHung if error.how == "hung" else Failure
            return kind(f"on rank {rank}, {error}").labelled(f"a rank {error.how}")
        if not isinstance(error, PortError):
            return cast(BaseException, error)
        if len(errors) == size and all(getattr(x, "is_first_step", False) for x in errors.values()):
            return NotOffered(f"these shards ({error})")
        return error.labelled(
            f"{error.headline} on {'every rank' if len(errors) == size else f'rank {rank}'}"
        )


@functools.lru_cache(maxsize=1)
def _join(team: Any, device: str | None, seat: tuple[int, int, str]) -> None:
    team.join(device, *seat)


def _run_rank(
    target: str, environment: Mapping[str, str], seat: tuple[int, int, str], job: bytes
) -> Any:
    """Take one rank's part in a trial, and return the weights before and after each step."""
    os.environ.update(environment)
    # An object that was handed over in Python has only a label, and is pickled.
    with contextlib.suppress(TargetError):
        find_target(target)
    port, trial, setup, folder, earlier = pickle.loads(job)
    if port.hardware.device and Capability.PROCESSES in port.api.has:
        setup = replace(setup, place=f"{parts_of_device(port.hardware.device)[0]}:{seat[0]}")
    _join(port.api.team_class, setup.place, seat)
    if setup.sharding.factors:
        trial = trial.with_gradients(lambda _, i, g: g * setup.sharding.factors[seat[0]][i])
    trial = replace(trial, seed=trial.seed + seat[0] * setup.sharding.is_seeded_apart)
    try:
        with Training(
            port, trial.starting_at(earlier.latest) if earlier else trial, setup
        ) as training:
            if earlier:
                training.recording = earlier
                training.do("restore", folder, [])
            recording = training.finish()
            if folder and not earlier:
                training.do("save", folder)
        return recording.before, recording.after
    except PortError as error:
        has_stepped = error.training and error.training.recording.after
        vars(error).update(training=None, is_first_step=not has_stepped)
        raise
