"""Run one recipe on chosen gradients, and measure its steps."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, NamedTuple, cast

import numpy as np

from ..adapters.api import Api
from ..adapters.trainer import STRETCH, Parts, Trainer
from ..errors import TargetError
from ..numerics.noise import NUDGES
from ..numerics.sameness import STRIDES
from .results import LEAST_NORM, MOST_NORM
from .source import Source

_GOLDEN = (5**0.5 - 1) / 2


def directions(parts: Parts, first: int, count: int, weights: Any = 1) -> np.ndarray:
    """Draw gradients of norm 1, in which each weight's share changes from step to step.

    No element is so small that epsilon outweighs it.
    """
    random = np.random.RandomState(first)
    drawn = random.uniform(-1, 1, (count, parts.size))
    drawn = (drawn + np.sign(drawn) / 2) * parts.spread(
        weights * random.uniform(1, 2, (count, len(parts)))
    )
    return np.asarray(drawn / np.linalg.norm(drawn, axis=1, keepdims=True))


def changing_gradients(parts: Parts, first: int, count: int) -> np.ndarray:
    """Draw gradients whose norms span the whole range within any few steps.

    Any threshold for clipping is then crossed often.
    """
    heights = (0.7 + _GOLDEN * np.arange(first, first + count)) % 1
    norms = LEAST_NORM * (MOST_NORM / LEAST_NORM) ** heights
    return np.asarray(directions(parts, first, count) * norms[:, None])


def steady_gradients(parts: Parts, size: float, count: int) -> np.ndarray:
    """Return gradients that are the same at each step, and in both halves of each weight."""
    return np.tile(size * parts.signs, (count, 1))


class Moves(NamedTuple):
    """The weights before and after some steps, with one row for each step."""

    before: np.ndarray
    after: np.ndarray
    parts: Parts

    @property
    def steps(self) -> np.ndarray:
        return np.asarray(self.after - self.before)

    @property
    def bare(self) -> np.ndarray:
        """The steps of the elements that start at zero, and so without any decay."""
        return np.asarray(self.steps * self.parts.is_zero)

    @property
    def pace(self) -> np.ndarray:
        """How far those move against a steady gradient, on average."""
        return np.asarray(self.parts.sums(-self.bare * self.parts.signs) / (self.parts.sizes / 2))

    @property
    def shrinkage(self) -> np.ndarray:
        """Both halves get the same steady gradient, so only a decay sets their steps apart."""
        sides = np.where(self.parts.is_zero, -self.parts.signs, self.parts.signs)
        return np.asarray(
            -self.parts.sums(self.steps * sides) / self.parts.sums(self.before * sides)
        )

    @property
    def factor_rounding(self) -> float:
        """A recipe may decay float64 weights by a factor that it has computed in float32."""
        factors = 1 - self.shrinkage
        is_narrow = np.allclose(factors, factors.astype(np.float32), 0, 1e-13)
        return float(np.finfo(np.float32).eps) if is_narrow and (factors < 1 - 1e-8).any() else 0.0


class RecipeRun:
    """One side's recipe, built on some weights, and how far its present run has come."""

    def __init__(
        self, letter: str, source: Source, api: Api, parts: Parts, scopes: contextlib.ExitStack
    ) -> None:
        self.letter, self.source, self.parts, self._scopes = letter, source, parts, scopes
        self.api, self._second = api, cast("Trainer | None", None)
        # A decay can vanish in float32, so that is only for a recipe that takes no float64.
        try:
            self._start_in("float64")
        except TargetError:
            self._start_in("float32")

    def _start_in(self, dtype: str) -> None:
        self.trainer = self.source.trainer(self.api, dtype, self.parts, self._scopes)
        with self.source.blamed("at its first step"):
            self.trainer.run_steps(self.parts.start, np.array([self.parts.signs]), holds=False)
        self.restart()

    def restart(self, scale: float = 1) -> None:
        with self.source.blamed("as it is built"):
            self.trainer.restart()
        self._weights, self._done = scale * self.parts.start, 0

    def advance(self, gradients: np.ndarray, holds: bool = False) -> Moves:
        moves = self._stepped(self.trainer, gradients, holds)
        self._weights = self._weights if holds else moves.after[-1]
        self._done += len(gradients)
        return moves

    def probe(self, gradients: np.ndarray, scale: float = 1) -> Moves:
        """Take the first steps of a new run, each from the first weights times `scale`."""
        self.restart(scale)
        return self.advance(gradients, holds=True)

    def nudged(self, given: np.ndarray) -> list[Moves]:
        """Return the five runs around these gradients from which noise is measured."""
        nudge = STRIDES[1] * np.random.RandomState(0).uniform(-1, 1, given.shape)
        return [self.probe(given * (1 + k * nudge)) for k in NUDGES]

    def steadily(self, size: float, steps: int, holds: bool, sign: int = 1) -> Iterator[Moves]:
        """Yield a new run's steps on a steady gradient, which with a `sign` of -1 alternates."""
        self.restart()
        for first in range(0, steps, STRETCH):
            signs = sign ** np.arange(first, min(first + STRETCH, steps))
            yield self.advance(
                steady_gradients(self.parts, size, len(signs)) * signs[:, None], holds
            )

    def resumed(self, gradients: np.ndarray) -> Moves:
        """Take the next steps with a recipe that is built anew, and loads this run's checkpoint."""
        self._second = self._second or self.source.trainer(
            self.api, self.trainer.dtype, self.parts, self._scopes
        )
        with self.source.blamed("as it is saved and loaded"):
            self._second.restart()
            self._second.restore(self.trainer.save())
        return self._stepped(self._second, gradients, holds=False)

    def _stepped(self, trainer: Trainer, gradients: np.ndarray, holds: bool) -> Moves:
        with self.source.blamed(
            f"within steps {self._done + 1:,} to {self._done + len(gradients):,}"
        ):
            after = trainer.run_steps(self._weights, gradients, holds)
        before = np.broadcast_to(self._weights, after.shape)
        return Moves(before if holds else np.vstack([self._weights, after[:-1]]), after, self.parts)
