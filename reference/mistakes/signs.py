"""Mistakes in PowerSign, AddSign, Lion and Rprop."""

from __future__ import annotations

import numpy as np

from .. import Lion, PowerSign, Rprop
from ..bound import Value
from ..fields import with_values
from ..signs import SignRule
from .base import Mistake


class OldAverage(Mistake):
    """the sign is taken from the moving average before its update"""

    of = SignRule

    def update(self, x: Value, g: Value, t: int, m: Value) -> Value:
        return super(OldAverage, with_values(self, _old=m)).update(x, g, t, m)

    def _agreement(self, g: Value, m: Value) -> Value:
        return super()._agreement(g, self._old)


class ZeroIsPositive(Mistake):
    """the sign of zero is taken as +1"""

    of = SignRule

    def _agreement(self, g: Value, m: Value) -> Value:
        return np.sign(g) * np.where(m >= 0, 1.0, -1.0)


class BaseAsLogarithm(Mistake):
    """base is used in place of its logarithm"""

    of = PowerSign

    def update(self, x: Value, g: Value, t: int, m: Value) -> Value:
        return super(BaseAsLogarithm, with_values(self, base=np.exp(self.base))).update(x, g, t, m)


class SignOfNewAverage(Mistake):
    """the moving average is updated before the sign is taken, and not after"""

    of = Lion

    def _direction(self, g: Value, m: Value) -> Value:
        return super()._direction(g, self.beta2 * m + (1 - self.beta2) * g)


class OneBeta(Mistake):
    """one beta serves both for the direction and for the moving average"""

    of = Lion

    def _direction(self, g: Value, m: Value) -> Value:
        return np.sign(self.beta2 * m + (1 - self.beta2) * g)


class NoSign(Mistake):
    """the sign is not taken"""

    of = Lion

    def _direction(self, g: Value, m: Value) -> Value:
        return self.beta1 * m + (1 - self.beta1) * g


class StepComesLate(Mistake):
    """each step is the one that the previous gradient called for, and the first is none"""

    of = Rprop

    def update(self, x: Value, g: Value, t: int, p: Value, s: Value) -> Value:
        return (x - np.where(g * p < 0, 0.0, np.sign(p) * s), *super().update(x, g, t, p, s)[1:])


class FlippedGradientIsKept(Mistake):
    """after a skipped step, the flipped gradient is kept as the previous one, and not 0"""

    of = Rprop

    def update(self, x: Value, g: Value, t: int, p: Value, s: Value) -> Value:
        x, _, s = super().update(x, g, t, p, s)
        return x, g, s
