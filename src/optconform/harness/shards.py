"""Play a trial on several ranks, and hold it to the same port's unsharded run."""

from __future__ import annotations

import contextlib
import functools
import tempfile
from dataclasses import replace
from pathlib import Path as Folder
from typing import Any, Iterator, Sequence

import numpy as np

from optconform.reference.settings import Settings

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Role
from ..analysis.errors import BlindCase, NotRun, SkipKind, Violation
from ..analysis.inputs import Inputs
from ..analysis.sameness import Apart
from ..analysis.shards import (
    Engine,
    Shape,
    Sharding,
    Split,
    own_share,
    placements,
    sharding_of,
    tilted,
)
from ..analysis.trial import Path, Recording, Trial
from ..ports.blame import one_line, problem_of
from ..ports.packing import packs
from ..ports.port import Port
from ..ports.ranks import HUNG, RankFailed, on_ranks
from .case import Case
from .endings import Told

_STEPS, _SAVED_AFTER = 6, 3
# Each costs a whole timeout.
_MOST_HANGS = 2
# The trigger of all that goes wrong in plain steps, which makes them one finding.
_SHARDING = "sharding changes the steps"
_OWN_SHARD = "each rank takes the norms, or other statistics, of its own shard for the weight's"


def each_placement(port: Port) -> Iterator[dict[str, Any]]:
    """All in the usual mode, and a few in the other modes and under each option."""
    if not port.hardware.ranks:
        return
    yield from ({"placement": name} for name in placements(port.hardware.ranks))
    for mode in port.api.modes_for([Role.DISTINCT]):
        if mode is not port.api.usual_mode:
            yield from ({"placement": name, "mode": mode} for name in ("mixed", "uneven"))
    for option in port.offer.optional:
        yield {"placement": "rows", "options": (option,)}


def other_counts(port: Port) -> list[str]:
    """One, and another number that needs no more cards than there are, if there is one."""
    ranks = port.hardware.ranks
    return [f"on_{count}" for count in (3 if ranks == 2 else ranks - 1, 1)] if ranks else []


def laid_out(case: Case, placement: str = "rows") -> tuple[Trial, Sharding]:
    return _trial_on(case, placements(_ranks(case))[placement])


def replicated(case: Case) -> tuple[Trial, Sharding]:
    trial, sharding = laid_out(case)
    return trial, replace(sharding, splits=[(None,)] * len(trial.weights))


def whole_on_each_rank(case: Case, **how: Any) -> tuple[Trial, Sharding]:
    """With enough weights for each rank to own some."""
    shapes = [(8, 6), (7,), (6, 8), (5, 5)] * -(-_ranks(case) // 2)
    trial, sharding = _trial_on(case, [(shape, None) for shape in shapes])
    return trial, replace(sharding, **how)


def in_a_model(case: Case) -> tuple[Trial, Sharding]:
    trial, sharding = laid_out(case)
    return trial, replace(sharding, splits=[(0,)] * len(trial.weights), engine=Engine.MODEL)


def _ranks(case: Case) -> int:
    return case.port.hardware.ranks or 1


def _trial_on(case: Case, weights: Sequence[tuple[Shape, Split]]) -> tuple[Trial, Sharding]:
    """A twin needs no bound, so these are the inputs of a port without a rule."""
    own, (shapes, splits) = case.port.settings, zip(*weights)
    limits = {name: getattr(own, name) for name in ("rank", "refused_ranks", "largest")}
    inputs = Inputs(type("Shapes", (Settings,), limits)(), case.dtype, Path.DENSE, case.seed)
    trial = replace(inputs.trial(shapes, _STEPS + own.quiet_steps), settings=own)
    return tilted(trial), sharding_of(splits, _ranks(case))


def assert_changes_no_step(case: Case, trial: Trial, sharding: Sharding) -> None:
    _require_unsharded_run(case, trial)
    recording = _agreed(_recordings(case, trial, sharding))
    try:
        _require_like_unsharded(case, recording)
    except Apart as apart:
        if any(sharding.splits) and _is_by_own_shards(case, apart, sharding):
            apart.cause = _OWN_SHARD
        raise Told(apart, _SHARDING, trigger=_SHARDING) from apart


def assert_stay_equal(case: Case, trial: Trial, sharding: Sharding) -> None:
    _require_unsharded_run(case, trial)
    _agreed(_recordings(case, trial, sharding))


@contextlib.contextmanager
def as_hazard(case: Case, remedy: str) -> Iterator[None]:
    """For steps that differ. A rank that raises, crashes or hangs is still a fault."""
    try:
        yield
    except Told as told:
        try:
            assert_changes_no_step(case, *whole_on_each_rank(case))
        except Violation:
            raise NotRun(SkipKind.OTHER_FAULT, "any run on several ranks goes wrong") from told
        raise Told(told.error, case.plan.check.headline, remedy=remedy) from told


def assert_resumes(case: Case, count: int) -> None:
    """Where the checkpoint loses state even without shards, that is a hazard."""
    # Even shards on both numbers of ranks.
    trial, sharding = _trial_on(case, placements(_ranks(case) * count)["rows"][:2])
    case.port.api.team_class.require_devices(case.port.hardware.device, count)
    assert_changes_no_step(case, trial, sharding)
    try:
        _resume(case, trial, sharding, replace(sharding, mesh=(count,)))
    except Violation as error:
        whole = Sharding((1,), [None] * len(trial.weights))
        try:
            _resume(case, trial, whole, whole)
        except Violation as plain:
            headline = "a distributed checkpoint does not resume it, even without shards"
            remedy = "keep all state under each weight, and make all of it in a step at rate 0"
            raise Told(plain, headline, remedy=remedy) from plain
        headline = case.plan.check.headline
        raise Told(getattr(error, "error", error), headline, trigger=headline) from error


def _resume(case: Case, trial: Trial, before: Sharding, after: Sharding) -> None:
    cut = _SAVED_AFTER + case.port.settings.quiet_steps
    with tempfile.TemporaryDirectory() as folder:
        first = _agreed(_recordings(case, replace(trial, steps=trial.steps[:cut]), before, folder))
        _require_like_unsharded(case, _agreed(_recordings(case, trial, after, folder, first)))


def _recordings(
    case: Case,
    trial: Trial,
    sharding: Sharding,
    folder: str | None = None,
    earlier: Recording | None = None,
) -> list[Recording]:
    """Each process's view of the whole weights. `folder` gets a checkpoint, or has `earlier`'s."""
    port, setup = case.port, Setup(case.mode, sharding=sharding)
    hangs = port.having(()).known.setdefault("hangs", [])
    if len(hangs) >= _MOST_HANGS:
        raise NotRun(SkipKind.ABANDONED, "its ranks kept hanging")
    job = functools.partial(_play, trial, setup, folder, earlier)
    try:
        answers = on_ranks(port, sharding.ranks, job)
    except RankFailed as failed:
        if failed.problem.trigger == HUNG:
            hangs.append(failed)
        if failed.is_refusal:
            raise NotRun(SkipKind.NOT_OFFERED, f"these shards ({failed})") from failed
        raise
    return [Recording(trial, *answer) for answer in answers]


def _play(
    trial: Trial, setup: Setup, folder: str | None, earlier: Recording | None, port: Port, rank: int
) -> tuple[Any, Any]:
    """This runs on each rank."""
    assert setup.sharding
    trial = replace(trial, seed=trial.seed + rank * setup.sharding.is_seeded_apart)
    start = trial.starting_at(earlier.after[-1]) if earlier else trial
    with contextlib.ExitStack() as scopes:
        try:
            training = scopes.enter_context(port.start(start, setup))
            training.advance(not earlier)
        except PortError as raised:
            raise RankFailed(problem_of(raised), is_refusal=not earlier) from raised
        if earlier:
            training.recording = Recording(trial, [*earlier.before], [*earlier.after])
            training.adapter.restore(Folder(str(folder)), [])
        recording = training.finish()
        if folder and not earlier:
            training.adapter.save(Folder(folder))
    return recording.before, recording.after


def _agreed(views: Sequence[Recording]) -> Recording:
    first = views[0]
    for view in views[1:]:
        for step, i in np.ndindex(len(first.after), len(first.trial.weights)):
            if view.after[step][i].tobytes() != first.after[step][i].tobytes():
                apart = Apart(view, first, i, step)
                apart.twin_name, apart.cause = "on rank 0", None
                raise Told(apart, "replicas of a weight drift apart", _SHARDING)
    return first


def _require_unsharded_run(case: Case, trial: Trial) -> None:
    try:
        case.start(trial).advance(1 + case.port.settings.quiet_steps)
    except PortError as raised:
        why = f"these weights, even without shards ({one_line(raised.error)})"
        raise NotRun(SkipKind.NOT_OFFERED, why) from raised


def _require_like_unsharded(case: Case, recording: Recording) -> None:
    try:
        case.twins.require_law(recording)
    except PortError as raised:
        raise NotRun(SkipKind.OTHER_FAULT, "the unsharded run raises") from raised
    except Apart as apart:
        if packs(case.port, case.mode, recording.trial.weights[apart.variable].shape):
            raise NotRun(SkipKind.PACKED, "its blocks move with the shards") from apart
        apart.twin_name = "without shards"
        raise


def _is_by_own_shards(case: Case, apart: Apart, sharding: Sharding) -> bool:
    """Whether the first rank's steps are those of an optimizer that has only its pieces."""
    trial, i = apart.recording.trial, apart.variable
    pieces = [next(sharding.pieces(k, weight.shape)) for k, weight in enumerate(trial.weights)]
    with contextlib.suppress(PortError, NotRun, BlindCase):
        alone = case.twins.plainly(case.port, own_share(trial, pieces)).moves(i)
        ours, whole = (x.moves(i)[(slice(None), *pieces[i])] for x in (apart.recording, apart.twin))
        return bool(np.linalg.norm(ours - alone) < 0.1 * np.linalg.norm(ours - whole))
    return False
