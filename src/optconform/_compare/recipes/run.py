"""A recipe that is ready to be played, and what can be read off its steps."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

import numpy as np

from optconform.adapters.trainer import Trainer
from optconform.analysis.model import IS_ZERO, OFFSETS, SIGNS, SIZES, START, lengths, spread, sums

from .source import Source


class Moves(NamedTuple):
    """One row for each step."""

    before: np.ndarray
    after: np.ndarray

    @property
    def steps(self) -> np.ndarray:
        return np.asarray(self.after - self.before)

    @property
    def bare(self) -> np.ndarray:
        """The steps of the elements that start at zero, and so without any decay."""
        return np.asarray(self.steps * IS_ZERO)

    @property
    def pace(self) -> np.ndarray:
        """How far those move against a steady gradient, on average."""
        return np.asarray(sums(-self.bare * SIGNS) / (SIZES / 2))

    @property
    def shrinkage(self) -> np.ndarray:
        """Both halves get the same steady gradient, so only a decay sets their steps apart."""
        sides = np.where(IS_ZERO, -SIGNS, SIGNS)
        return np.asarray(-sums(self.steps * sides) / sums(self.before * sides))

    @property
    def rounding(self) -> float:
        """A recipe may take float64 weights, and still round them to float32."""
        is_narrow = np.array_equal(self.after, self.after.astype(np.float32))
        return float(np.finfo(np.float32 if is_narrow and self.steps.any() else np.float64).eps)

    @property
    def factor_rounding(self) -> float:
        """A recipe may decay float64 weights by a factor that it has computed in float32."""
        factors = 1 - self.shrinkage
        is_narrow = np.allclose(factors, factors.astype(np.float32), 0, 1e-13)
        return float(np.finfo(np.float32).eps) if is_narrow and (factors < 1 - 1e-8).any() else 0.0


def apart(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each weight, the length of the difference over that of the longer step."""
    longer = np.maximum(lengths(ours), lengths(theirs))
    return np.asarray(np.where(longer == 0, 0, lengths(ours - theirs) / longer))


def shares_apart(a: Moves, b: Moves, decay: np.ndarray, slack: float = 0) -> np.ndarray:
    """For each step and weight, the length of the difference over that of the longer step.

    Their rounding does not count, nor does a share `slack` of each weight.
    """
    rounding = sum((2 * x.rounding + slack / 2) * np.abs(x.after) for x in (a, b))
    gaps = np.abs(a.steps - b.steps) - rounding
    # Weights that an earlier step has set apart also decay apart, which is no new difference.
    gaps = np.maximum(gaps - 2 * spread(decay) * np.abs(a.before - b.before), 0)
    # Now and then, rounding decides the sign of one element's step.
    worst = spread(np.maximum.reduceat(gaps, OFFSETS, axis=1))
    is_worst = gaps == worst
    is_alone = spread(np.add.reduceat(is_worst, OFFSETS, axis=1, dtype=int)) == 1
    gaps = np.where(is_worst & is_alone, 0, gaps)
    longer = np.maximum(lengths(a.steps), lengths(b.steps))
    return np.nan_to_num(np.where(longer == 0, 0, lengths(gaps) / longer), nan=1, posinf=1)


class Run:
    def __init__(self, letter: str, source: Source, scopes: contextlib.ExitStack) -> None:
        self.letter, self.source, self._scopes = letter, source, scopes
        self.trainer = source.widest_dtype(scopes)
        self._second: Trainer | None = None
        self.restart()

    def restart(self, weights: np.ndarray = START) -> None:
        with self.source.blamed("as it is built"):
            self.trainer.restart()
        self._weights, self._done = weights, 0

    def advance(self, gradients: np.ndarray, holds: bool = False) -> Moves:
        moves = self._played(self.trainer, gradients, holds)
        self._weights = self._weights if holds else moves.after[-1]
        self._done += len(gradients)
        return moves

    def probe(self, gradients: np.ndarray, weights: np.ndarray = START) -> Moves:
        """The first steps of a new run, each from the same weights."""
        self.restart(weights)
        return self.advance(gradients, holds=True)

    def resumed(self, gradients: np.ndarray) -> Moves:
        """The next steps of a recipe that is built anew, and loads this run's checkpoint."""
        if self._second is None:
            second = self.source.trainer(self.trainer.dtype)
            self._second = self._scopes.enter_context(contextlib.closing(second))
        with self.source.blamed("as it is saved and loaded"):
            self._second.restart()
            self._second.restore(self.trainer.save())
        return self._played(self._second, gradients, holds=False)

    def _played(self, trainer: Trainer, gradients: np.ndarray, holds: bool) -> Moves:
        with self.source.blamed(
            f"within steps {self._done + 1:,} to {self._done + len(gradients):,}"
        ):
            after = trainer.play(self._weights, gradients, holds)
        before = np.broadcast_to(self._weights, after.shape)
        return Moves(before if holds else np.vstack([self._weights, after[:-1]]), after)
