"""Draw weights and their gradients from one stream of random numbers."""

from __future__ import annotations

import functools
import itertools
import operator
from dataclasses import dataclass
from typing import Callable, NamedTuple

import numpy as np

from optconform.reference import SparseGradient
from optconform.reference.precision import FORMATS

from .trial import Gradient, Path, Weight

_PULLING_STEPS = 24


def size_of(shape: tuple[int, ...]) -> int:
    return functools.reduce(operator.mul, shape, 1)


class Order(NamedTuple):
    """What to draw."""

    shapes: tuple[tuple[int, ...], ...]
    names: tuple[str, ...]
    dtypes: tuple[str, ...]
    exponents: tuple[float, float]
    envelopes: tuple[float, ...]
    steady: bool
    zeroed_share: float
    row_patterns: tuple[str, ...]


@dataclass(frozen=True)
class Drawing:
    """In a dtype where the port `remembers_weights`, elements start at zero and are not set again.

    Without a rule, the numbers are those of ordinary training, so that any optimizer can take them:
    no weight or gradient is exactly zero, and the first gradients pull one way.
    """

    random: np.random.RandomState
    path: Path
    has_rule: bool
    remembers_weights: Callable[[str], bool]

    def variable(self, order: Order, i: int) -> tuple[Weight, list[Gradient]]:
        shape, steady = order.shapes[i], order.steady
        weight = self.weight(order.names[i], order.dtypes[i], shape, order.zeroed_share)
        exponents = self.random.permutation(np.linspace(*order.exponents, weight.start.size))
        sizes = 2 ** exponents.reshape(shape)
        patterns = itertools.islice(itertools.cycle(order.row_patterns), i, None)
        scaled = enumerate(sizes * envelope for envelope in order.envelopes)
        return weight, [self._gradient(weight, x, steady, next(patterns), t) for t, x in scaled]

    def weight(self, name: str, dtype: str, shape: tuple[int, ...], zeroed_share: float) -> Weight:
        zeroed = (np.arange(size_of(shape)) % 2 < 2 * zeroed_share).reshape(shape)
        start = FORMATS[dtype].round(self.signed(0.25, 1, shape))
        if not self.has_rule:
            # A small weight shows a small step.
            small = FORMATS[dtype].round(start / 256)
            return Weight(name, dtype, np.where(zeroed, small, start), np.zeros(shape, bool))
        if self.remembers_weights(dtype):
            return Weight(name, dtype, np.where(zeroed, 0.0, start), np.zeros(shape, bool))
        return Weight(name, dtype, start, zeroed)

    def signed(self, low: float, high: float, shape: tuple[int, ...]) -> np.ndarray:
        signs = np.where(self.random.uniform(size=shape) < 0.5, -1, 1)
        return np.asarray(signs * self.random.uniform(low, high, shape))

    def _gradient(
        self, weight: Weight, sizes: np.ndarray, steady: bool, pattern: str, step: int
    ) -> Gradient:
        rows = None if self.path is Path.DENSE else self._rows(weight.shape[0], pattern)
        if rows is not None:
            sizes = sizes[rows]
        values = sizes * self.signed(*((0.75, 1.25) if steady else (0.25, 1.5)), np.shape(sizes))
        if not self.has_rule:
            # That wakes an optimizer that finds its own step size, which would then grow for ever.
            pulls = self.random.uniform(size=np.shape(values)) < 0.75 * (step < _PULLING_STEPS)
            way = np.sign(weight.start if rows is None else weight.start[rows])
            values = np.where(pulls, np.abs(values) * way, values)
        elif not steady:
            values = values * (self.random.uniform(size=values.shape) > 0.1)
        values = FORMATS[weight.dtype].round(values)
        return values if rows is None else SparseGradient(rows, values)

    def _rows(self, total: int, pattern: str) -> np.ndarray:
        count = {"none": 0, "one": 1, "some": total // 2, "most": total * 3 // 4, "all": total}
        rows = self.random.permutation(total)[: max(count[pattern], pattern != "none")]
        if self.path is Path.REPEATS:
            # Up to four copies, side by side or apart. "some" then has as many indices as rows.
            copies = [2] * len(rows) if pattern == "some" else np.resize([3, 1, 4, 2], len(rows))
            rows = self.random.permutation(np.repeat(rows, copies))
        return np.asarray(rows)
