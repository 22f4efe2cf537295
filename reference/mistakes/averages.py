"""Mistakes in SGD, RMSprop, Adagrad and Adadelta."""

from __future__ import annotations

import numpy as np

from .. import SGD, Adadelta, Adagrad, RMSprop
from ..bound import Value
from ..fields import with_values
from ..momentum import Momentum
from .base import Mistake


class DampedMomentum(Mistake):
    """the gradient enters the velocity with a factor 1 - momentum, as in a moving average"""

    of = Momentum

    def _descend(self, x: Value, u: Value, b: Value, share: Value = 1) -> Value:
        return super()._descend(x, u, b, 1 - self.momentum)


class AlwaysNesterov(Mistake):
    """the step uses Nesterov momentum"""

    of = Momentum

    def _descend(self, *arguments: Value) -> Value:
        return super(AlwaysNesterov, with_values(self, nesterov=True))._descend(*arguments)


class LooksAheadWithOldVelocity(Mistake):
    """the Nesterov step uses the velocity from before its update"""

    of = Momentum

    def _ahead(self, u: Value, b: Value) -> Value:
        return b


class OldVelocity(Mistake):
    """the step uses the velocity from before its update"""

    of = SGD

    def update(self, x: Value, g: Value, t: int, b: Value) -> Value:
        step = b if self.rate_enters == "velocity" else self.learning_rate * b
        return x - step, super().update(x, g, t, b)[1]


class AverageReversed(Mistake):
    """rho and 1 - rho are swapped"""

    of = (RMSprop, Adadelta)

    def _average(self, old: Value, new: Value) -> Value:
        return super()._average(new, old)


class NoRootOfSquares(Mistake):
    """the square root of the second moment is not taken"""

    of = (RMSprop, Adagrad)

    def _guarded_root(self, v: Value) -> Value:
        return v + self.epsilon


class OldSquares(Mistake):
    """the step divides by the squares from before this gradient"""

    of = Adagrad

    def update(self, x: Value, g: Value, t: int, v: Value) -> Value:
        return x - self.learning_rate * g / self._guarded_root(v), self._accumulated(v, g)


class SumOfSizes(Mistake):
    """the accumulator adds up absolute values, and not squares"""

    of = Adagrad

    def _accumulated(self, v: Value, g: Value) -> Value:
        return v + np.abs(g)


class EpsilonOutsideRoots(Mistake):
    """epsilon is added outside the square roots"""

    of = Adadelta

    def _guarded_root(self, v: Value) -> Value:
        return np.sqrt(v) + self.epsilon


class RateInStepAverage(Mistake):
    """the average of squared steps includes the rate"""

    of = Adadelta

    def update(self, x: Value, g: Value, t: int, v: Value, w: Value) -> Value:
        moved, v, _ = super().update(x, g, t, v, w)
        u = self.learning_rate * g * self._guarded_root(w) / self._guarded_root(v)
        return moved, v, self._average(w, u * u)
