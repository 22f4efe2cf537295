"""Mistakes with rows that a sparse gradient names more than once."""

from __future__ import annotations

from typing import Any, ClassVar, Sequence

import numpy as np

from .. import FTRL, Adadelta, Adafactor, Adagrad, Adamax, RMSprop
from ..bound import Bounded, Value
from ..fields import with_values
from ..moments import AdamFamily
from ..rule import Rule, State
from ..sparse import SparseGradient
from .base import Mistake


class _RepeatedIndices(Mistake):
    of: ClassVar[Any] = Rule

    @staticmethod
    def shown_by(steps: Sequence[Sequence[Value]]) -> bool:
        sparse = [g for step in steps for g in step if isinstance(g, SparseGradient)]
        return any(len(set(g.indices)) < len(g.indices) for g in sparse)

    def step(self, x: Bounded, gradient: Value, state: State) -> Value:
        rule, gradient = (
            self._misread(gradient, x) if isinstance(gradient, SparseGradient) else (self, gradient)
        )
        return super(_RepeatedIndices, rule).step(x, gradient, state)  # type: ignore[misc]


class SumOfSquares(_RepeatedIndices):
    """the second moment uses the sum of squares, not the square of the sum"""

    of: ClassVar[Any] = (AdamFamily, RMSprop, Adagrad, FTRL)
    _squares = None

    def _misread(self, gradient: SparseGradient, x: Bounded) -> Value:
        squares = SparseGradient(gradient.indices, gradient.values**2)
        return with_values(self, _squares=squares._to_bounded(x.value.shape, x.precision)), gradient

    def _moments(self, g: Value, m: Value, v: Value) -> Value:
        return super()._moments(g, m, v)[0], super()._moments(self._misread_size(g), m, v)[1]

    def _misread_size(self, g: Value) -> Value:
        return g if self._squares is None else np.sqrt(self._squares)

    def _accumulated(self, v: Value, g: Value, *_: Value) -> Value:
        return v + (g * g if self._squares is None else self._squares)

    def _mean_square(self, v: Value, g: Value) -> Value:
        return self._average(v, g * g if self._squares is None else self._squares)


class SumsOfSquares(SumOfSquares):
    """the second moment uses the sum of squares, not the square of the sum"""

    of = Adadelta

    def update(self, x: Value, g: Value, t: int, v: Value, w: Value) -> Value:
        moved, v, _ = super().update(x, g, t, v, w)
        squares = g * g if self._squares is None else self._squares
        return moved, v, self._average(w, squares * (w + self.epsilon) / (v + self.epsilon))


class SumOfSquaresInMeans(SumOfSquares):
    """the second moment uses the sum of squares, not the square of the sum"""

    of = Adafactor

    def _second_moments(self, g: Value, *arguments: Value) -> Value:
        return super()._second_moments(self._misread_size(g), *arguments)

    def _excess(self, g: Value, root: Value) -> Value:
        return super()._excess(self._misread_size(g), root)


class SumOfAbsolutes(_RepeatedIndices):
    """the maximum uses the sum of absolute values, not the absolute value of the sum"""

    of = Adamax

    def _misread(self, gradient: SparseGradient, x: Bounded) -> Value:
        sizes = SparseGradient(gradient.indices, np.abs(gradient.values))
        return with_values(self, _sizes=sizes._to_bounded(x.shape, x.precision)), gradient

    def _largest(self, u: Value, g: Value, epsilon: Value) -> Value:
        return super()._largest(u, getattr(self, "_sizes", g), epsilon)


class OneRepeatWins(_RepeatedIndices):
    """of the rows that share an index, only the last counts"""

    def _misread(self, gradient: SparseGradient, x: Bounded) -> Value:
        indices, last = np.unique(gradient.indices[::-1], return_index=True)
        return self, SparseGradient(indices, gradient.values[::-1][last])


class RepeatsAveraged(_RepeatedIndices):
    """rows that share an index are averaged, not summed"""

    def _misread(self, gradient: SparseGradient, x: Bounded) -> Value:
        counts = gradient._counts(x.shape)[gradient.indices]
        return self, SparseGradient(gradient.indices, gradient.values / counts)
