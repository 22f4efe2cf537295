"""Say how two runs differ, and what makes that vanish. None of this can change an outcome.

The second run is that of a rule's reference, of the plain optimizer of `--against`, or the
optimizer's own in its usual mode.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Iterator, Mapping, NamedTuple, Sequence, cast

import numpy as np

from optconform.reference.bound import spread
from optconform.reference.fields import hyperparameters_of, with_values

from ..adapters.base import Setup
from ..errors import Ending
from ..numerics.expected import expected_steps
from ..numerics.sameness import Mismatch, RunsDiffer, percent, share_apart
from ..port.fitting import variants_for
from ..port.port import Port, Training
from ..spelling import COMPUTING, normalized
from ..trial import Recording, Trial, is_16_bit, kind_of

# A gap has vanished once it is this share of what it was, or no more than float32's rounding.
_VANISHED, _ROUNDING = 0.01, 2e-5
# Experiments are made only on runs of at most so many steps and elements.
_MOST_STEPS, _MOST_ELEMENTS = 120, 20_000


class _Run(NamedTuple):
    """One weight's steps, and by name each piece of its state after each of them."""

    moves: np.ndarray
    state: Mapping[str, np.ndarray]


def clues_to(failure: Mismatch | RunsDiffer, is_explained: bool) -> list[str]:
    """Return sentences on a difference. One whose cause is known gets only its size."""
    recording, i = failure.recording, failure.variable
    others: Sequence[int] = range(len(recording.trial.weights))
    if isinstance(failure, Mismatch):
        theirs = _expected(recording, failure.rule, i).moves
        step = failure.at.step
    else:
        theirs, step = failure.twin.moves(i), failure.step
        gaps = [share_apart(recording.moves(k), failure.twin.moves(k)) for k in others]
        others = [k for k in others if gaps[k] > _VANISHED * gaps[i]]
    weight, ours = recording.trial.weights[i], recording.moves(i).reshape(theirs.shape)
    kinds = list(dict.fromkeys(kind_of(recording.trial.weights[k].shape) for k in (i, *others)))
    spared = {kind_of(x.shape) for x in recording.trial.weights} - set(kinds)
    clues = [
        f"by {percent(share_apart(ours[step:], theirs[step:]))} over all steps from step "
        f"{recording.trial.earlier_steps + step + 1} on, first in {weight.name} of shape "
        f"{weight.shape}" + (f"; only in {' and '.join(kinds)}" if spared else "")
    ]
    sources = [
        recording.source,
        *([failure.twin.source] if isinstance(failure, RunsDiffer) else []),
    ]
    if not is_explained and all(map(_is_repeatable, sources)):
        with contextlib.suppress(Ending):
            clues.extend(_Experiments(sources, i).clues())
    return clues


def _is_repeatable(training: Training | None) -> bool:
    """Whether a training did nothing but take a few small steps."""
    if not training or training.trial.earlier_steps or len(training.trial.steps) > _MOST_STEPS:
        return False
    calls = {name for run, name, _ in training.journal if run is training}
    size = sum(weight.start.size for weight in training.trial.weights)
    return (
        calls <= {"start", "step", "set_rate"}
        and size <= _MOST_ELEMENTS
        and not training.setup.sharding
    )


def _expected(recording: Recording, rule: Any, variable: int) -> _Run:
    # Joined with others, an elementwise rule's variable could not be told apart.
    steps = list(expected_steps(recording, rule, only=[variable]))
    slots = {name: [spread(x.state.slots[name])[0] for x in steps] for name in rule.slots}
    moves = np.array([x.expected - x.before for x in steps])
    return _Run(moves, {name: np.reshape(x, (len(steps), -1)) for name, x in slots.items()})


class _Experiments:
    """Repeats a failed comparison with one thing changed at a time."""

    def __init__(self, sources: Sequence[Training], variable: int) -> None:
        self._sources, self._variable = sources, variable
        self._port, self._trial = sources[0].port, sources[0].trial
        runs, wide = self._runs(self._trial, "", with_state=True), cast("list[_Run]", [])
        # In float64 far less of a gap is rounding, as long as the gap is there too.
        with contextlib.suppress(Ending):
            wide = self._runs(self._trial, "float64", with_state=True)
        is_there = bool(wide) and _gap(wide) > _gap(runs) / 2
        runs, self._dtype = (wide, "float64") if is_there else (runs, "")
        (self._ours, self._theirs), self._gap = runs, _gap(runs)

    def _runs(
        self,
        trial: Trial,
        dtype: str,
        arguments: Sequence[Any] = ({}, {}),
        with_state: bool = False,
    ) -> list[_Run]:
        """Run both sides, each step from the same weights, so that no gap is merely inherited.

        An empty `dtype` leaves each side its own.
        """
        runs, recordings = [], cast("list[Recording]", [])
        for source, more in zip(self._sources, arguments):
            setup: Setup = replace(source.setup, arguments={**source.setup.arguments, **more})
            # The second side may have other dtypes, or the sums of repeated rows.
            own = replace(source.trial, settings=trial.settings)
            own = replace(own, steps=[*own.steps] * (len(trial.steps) // len(self._trial.steps)))
            own = own.in_dtype(dtype) if dtype else own
            own = replace(own, forced_weights=recordings[0].before) if recordings else own
            with Training(source.port, own, setup) as training:
                adapters = (training.advance().adapter for _ in own.steps)
                states = [x.named_state(self._variable) if with_state else {} for x in adapters]
            recordings.append(training.recording)
            runs.append(self._run_of(training.recording, states))
        if not runs[1:]:
            rule = variants_for(self._port).rule_for(recordings[0].trial)
            runs.append(_expected(recordings[0], rule, self._variable))
        return runs

    def _run_of(self, recording: Recording, states: Sequence[Mapping[str, np.ndarray]]) -> _Run:
        moves = recording.moves(self._variable).reshape(len(states), -1)
        names = [name for name in states[-1] if all(name in each for each in states)]
        return _Run(moves, {name: np.array([np.ravel(x[name]) for x in states]) for name in names})

    def _agree(self, trial: Trial, arguments: Sequence[Any] = ({}, {})) -> bool:
        with contextlib.suppress(Ending):
            ours, theirs = (run.moves for run in self._runs(trial, self._dtype, arguments))
            return bool(ours.any()) and share_apart(ours, theirs) < max(
                _VANISHED * self._gap, _ROUNDING / 10
            )
        return False

    def clues(self) -> Iterator[str]:
        # The same inputs may agree here, if the difference lay in what was staged around them.
        if self._gap > _ROUNDING / 4:
            yield from self._course()
            yield from self._settings()
            yield from self._switched()
            # In 16 bits, two correct runs round their state differently.
            if not is_16_bit(self._dtype or self._trial.weights[self._variable].dtype):
                yield from self._state()

    def _course(self) -> Iterator[str]:
        """Say whether the gap is a constant factor, starts at some step, or fades."""
        ours, theirs = self._ours.moves, self._theirs.moves
        factor = np.vdot(ours, theirs) / np.vdot(theirs, theirs)
        # Where steps grow, the last ones alone would decide the first test.
        is_multiple = share_apart(ours, factor * theirs) < _VANISHED * self._gap + _ROUNDING / 10
        if is_multiple and _gaps(ours, factor * theirs).max() < self._gap / 10 + _ROUNDING:
            yield "it is a constant factor, the same at every step"
            return
        first = self._first_step()
        if first:
            yield f"it starts at step {first + 1}, and the steps before that agree"
        # With short memories, a bias correction comes to its end within a short run.
        settings = self._trial.settings
        short = {x: 0.5 for x in self._numbers() if 0.5 < getattr(settings, x) < 1}
        longer = [*self._trial.steps] * (40 // len(self._trial.steps) + 1)
        if not self._trial.changes and not callable(settings.learning_rate):
            trial = replace(self._trial, settings=with_values(settings, **short), steps=longer)
            gaps = _gaps(*(run.moves for run in self._runs(trial, self._dtype)))
            if gaps[-10:].max() < _VANISHED * gaps[:10].max() > _ROUNDING / 10:
                yield "it fades with the steps, as a bias correction or a first value would"

    def _first_step(self) -> int:
        gaps = _gaps(self._ours.moves, self._theirs.moves)
        return int(np.argmax(gaps > max(_VANISHED * self._gap, _ROUNDING / 10)))

    def _numbers(self) -> list[str]:
        settings, shared = self._trial.settings, set(hyperparameters_of(self._trial.settings))
        names = [
            x for x in vars(settings) if x in shared - {"learning_rate", *self._port.not_shared}
        ]
        return [name for name in names if type(getattr(settings, name)) is float]

    def _settings(self) -> Iterator[str]:
        """Name each number that both have, and at whose 0 they agree."""
        settings, match = self._trial.settings, getattr(self._port.builder.constructor, "match", {})
        spelled = {x.settings[0]: name for name, x in match.items() if not x.settings[1:]}
        found = [
            f"{spelled.get(name, name)}=0"
            for name in self._numbers()
            if getattr(settings, name)
            and self._agree(replace(self._trial, settings=with_values(settings, **{name: 0.0})))
        ]
        if found:
            yield f"the steps agree when {', or when '.join(found)}"

    def _switched(self) -> Iterator[str]:
        """Name each switch that makes them agree, when it is flipped on one side or on both."""
        flips = [_flips(x.port, self._trial, x.setup) for x in self._sources]
        for side, source in enumerate(self._sources):
            for name, value in flips[side].items():
                alone = [{name: value} if k == side else {} for k in (0, 1)]
                if self._agree(self._trial, alone):
                    yield f"they agree with {name}={value} in {source.port.label}"
                elif (
                    not side
                    and flips[-1].get(name) == value
                    and self._agree(self._trial, [alone[0]] * 2)
                ):
                    yield f"they agree with {name}={value} in both"

    def _state(self) -> Iterator[str]:
        """Pair the tensors of state by their values, and name the pair that parts first."""
        mine, theirs = (
            {name: x for name, x in run.state.items() if x.shape == run.moves.shape and x.any()}
            for run in (self._ours, self._theirs)
        )
        pairs: dict[str, str] = {}
        # Equal names make a pair, however unlike the values are.
        angles = {
            (x, y): _angle(mine[x], theirs[y]) - (x == y and x[0] != "#")
            for x in mine
            for y in theirs
        }
        for name, other in sorted(angles, key=angles.__getitem__):
            if name not in pairs and other not in pairs.values() and angles[name, other] < 0.5:
                pairs[name] = other
        parted = {
            name: _gaps(mine[name], theirs[other]) > _ROUNDING for name, other in pairs.items()
        }
        # State that parts only after the steps have is no cause of that.
        first = self._first_step()
        apart = [name for name in pairs if parted[name][: first + 1].any()]
        agreeing = sorted(name for name in pairs if not parted[name].any())
        label = "the other" if self._sources[1:] else "the rule"
        for name in sorted(apart, key=lambda name: parted[name].argmax())[:1]:
            step = parted[name].argmax()
            gap = percent(share_apart(mine[name][step], theirs[pairs[name]][step]))
            yield (
                f"its state `{name}` is the first to part from `{pairs[name]}` in {label}: at "
                f"step {step + 1}, by {gap}"
            )
        if agreeing and not apart:
            yield f"its state in `{'`, `'.join(agreeing)}` agrees with {label}'s"


def _flips(port: Port, trial: Trial, setup: Setup) -> dict[str, bool]:
    """Return each switch of a constructor at the value that it did not have in this run."""
    now = {name: p.default for name, p in port.builder.parameters.items()}
    call = port.builder.call(trial.settings)
    now.update(call.keywords if call else {}, **port.arguments(trial.settings, setup))
    return {
        n: not x for n, x in now.items() if isinstance(x, bool) and normalized(n) not in COMPUTING
    }


def _gap(runs: Sequence[_Run]) -> float:
    return share_apart(runs[0].moves, runs[1].moves)


def _gaps(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return np.array(list(map(share_apart, ours, theirs)))


def _angle(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return how unlike two tensors are over a run, whatever their scales."""
    return share_apart(*(x / np.linalg.norm(x) for x in (ours, theirs)))
