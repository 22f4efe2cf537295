"""Play every step of the planned run: on a steady gradient, and then on changing ones."""

from __future__ import annotations

from typing import Callable, Iterator, Sequence

import numpy as np

from optconform.adapters.trainer import STRETCH
from optconform.analysis.model import PARTS, lengths

from . import gradients
from .rates import SCHEDULE_ROUNDING
from .resuming import Resuming
from .run import Moves, Run, shares_apart
from .tape import DECAY, RATE, Tape
from .traits import Traits

# How many figures stand for the whole run in a plot.
POINTS = 400
Tick = Callable[[int], None]


def _stretches(steps: int, stops: Sequence[int] = ()) -> Iterator[tuple[int, int]]:
    """The steps before each, and its length. One begins at each stop."""
    for start, end in zip([0, *stops], [*stops, steps]):
        for first in range(start, end, STRETCH):
            yield first, min(STRETCH, end - first)


def record_rates(
    sides: Sequence[tuple[Run, Traits]],
    size: float,
    holds: bool,
    steps: int,
    tape: Tape,
    tick: Tick,
) -> None:
    for run, _ in sides:
        run.restart()
    for first, count in _stretches(steps):
        rows = np.empty((count, *tape.peaks.shape))
        for side, (run, traits) in enumerate(sides):
            moves = run.advance(gradients.steady(size, count), holds)
            rows[:, RATE, side] = moves.pace / traits.gains(np.arange(first, first + count))
            rows[:, DECAY, side] = moves.shrinkage
            tape.rounding = max(tape.rounding, moves.rounding)
            tape.factor_rounding = max(tape.factor_rounding, moves.factor_rounding)
        tape.append(rows)
        tick(count)


class Differences:
    """How the steps of each weight differed so far."""

    def __init__(self, steps: int, traits: Sequence[Traits]) -> None:
        self._planned, self.steps = steps, 0
        self.tolerance = np.maximum(*(each.tolerance for each in traits))
        self.length_tolerance = np.maximum(*(each.length_tolerance for each in traits))
        # Counted from 1, and 0 where there is none.
        self.first = np.zeros(len(PARTS), int)
        self.count = np.zeros(len(PARTS), int)
        self.curves = np.zeros((min(POINTS, steps), len(PARTS)))
        self.has_moved = np.zeros((2, len(PARTS)), bool)
        # For each side, the first step that left a weight infinite or NaN.
        self.lost_at = [0, 0]

    def add(self, moves: Sequence[Moves], shares: np.ndarray) -> None:
        steps, differs = self.steps + np.arange(len(shares)), shares > self.tolerance
        a, b = (lengths(each.steps) for each in moves)
        differs |= np.minimum(shares, np.abs(a - b) / np.maximum(a, b)) > self.length_tolerance
        is_new = (self.first == 0) & differs.any(axis=0)
        self.first[is_new] = steps[differs.argmax(axis=0)][is_new] + 1
        self.count += differs.sum(axis=0)
        np.maximum.at(self.curves, steps * len(self.curves) // self._planned, shares)
        self.has_moved |= [a.any(axis=0), b.any(axis=0)]
        self.steps += len(shares)

    @property
    def curve_steps(self) -> np.ndarray:
        """The first of the steps that each point of the curves stands for."""
        return np.asarray(1 - np.arange(len(self.curves)) * -self._planned // len(self.curves))


def compare_steps(
    resuming: Sequence[Resuming], traits: Sequence[Traits], tape: Tape, tick: Tick
) -> Differences:
    found, stops = Differences(tape.steps, traits), resuming[0].stops
    for each in resuming:
        each.run.restart()
    for first, count in _stretches(tape.steps, stops):
        given = gradients.changing(first, count)
        moves = [each.advance(first, given) for each in resuming]
        is_sound = np.array([np.isfinite(each.after).all(axis=1) for each in moves])
        sound = int(np.logical_and.accumulate(is_sound.all(axis=0)).sum())
        rows = tape.at(np.arange(first, first + count))
        decay = np.abs(rows[:, DECAY]).max(axis=1)
        shares = shares_apart(moves[0], moves[1], decay, tape.factor_rounding)
        shares = np.maximum(shares - _rounded_off(rows[:, RATE], tape), 0)
        if sound:
            found.add([Moves(x.before[:sound], x.after[:sound]) for x in moves], shares[:sound])
        if sound < count:
            found.lost_at = [0 if side[sound] else first + sound + 1 for side in is_sound]
            break
        tick(count)
    return found


def _rounded_off(rates: np.ndarray, tape: Tape) -> np.ndarray:
    """The share by which the rates differ, where a schedule in float32 cannot do better."""
    gaps = np.abs(rates[:, 0] - rates[:, 1])
    is_rounding = (gaps > 0) & (gaps <= SCHEDULE_ROUNDING * tape.peaks[RATE].min(axis=0))
    return np.where(is_rounding, gaps / np.abs(rates).max(axis=1), 0)
