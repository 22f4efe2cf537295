"""The gradients that both recipes get, for `count` steps after the `first` ones."""

from __future__ import annotations

import numpy as np

from optconform.analysis.model import PARTS, SIGNS, SIZE, spread

LEAST_NORM, MOST_NORM = 0.01, 1e4
_GOLDEN = (5**0.5 - 1) / 2
_ALL = np.ones(len(PARTS), bool)


def directions(first: int, count: int, weights: np.ndarray = _ALL) -> np.ndarray:
    """Of norm 1, with each weight's share changing, and no element so small that epsilon rules."""
    random = np.random.RandomState(first)
    drawn = random.uniform(-1, 1, (count, SIZE))
    drawn = (drawn + np.sign(drawn) / 2) * spread(
        weights * random.uniform(1, 2, (count, len(PARTS)))
    )
    return np.asarray(drawn / np.linalg.norm(drawn, axis=1, keepdims=True))


def changing(first: int, count: int) -> np.ndarray:
    """Any few steps in a row have norms all over the range, so each threshold is often crossed."""
    heights = (0.7 + _GOLDEN * np.arange(first, first + count)) % 1
    norms = LEAST_NORM * (MOST_NORM / LEAST_NORM) ** heights
    return np.asarray(directions(first, count) * norms[:, None])


def steady(size: float, count: int) -> np.ndarray:
    """The same at each step, and in both halves of each weight."""
    return np.tile(size * SIGNS, (count, 1))
