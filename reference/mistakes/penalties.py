"""Mistakes in FTRL, AdagradDA and the proximal rules."""

from __future__ import annotations

from .. import FTRL, AdagradDA, ProximalAdagrad
from ..bound import Value
from ..fields import with_values
from ..penalties import soft_threshold
from ..proximal import Proximal
from .base import Mistake


class ShrinkageInAccumulator(Mistake):
    """the L2 shrinkage enters the sum of squares too"""

    of = FTRL

    def _accumulated(self, n: Value, g: Value, x: Value) -> Value:
        return super()._accumulated(n, self._shrunk(g, x), x)


class HalfShrinkage(Mistake):
    """the L2 shrinkage lacks its factor 2"""

    of = FTRL

    def _shrunk(self, g: Value, x: Value) -> Value:
        return super()._shrunk(g, x / 2)


class NoSigma(Mistake):
    """z lacks its term −σ·x"""

    of = FTRL

    def _sigma(self, old: Value, new: Value) -> Value:
        return 0


class SigmaNegated(Mistake):
    """z's term σ·x is added, and not subtracted"""

    of = FTRL

    def _sigma(self, old: Value, new: Value) -> Value:
        return super()._sigma(new, old)


class PenaltiesWithoutRate(Mistake):
    """the penalties are not multiplied by the learning rate"""

    of = Proximal

    def _penalised(self, y: Value, rate: Value) -> Value:
        return super()._penalised(y, 1)


class PenaltiesAtPlainRate(Mistake):
    """the penalties use the plain learning rate, and not the element's own"""

    of = ProximalAdagrad

    def _penalised(self, y: Value, rate: Value) -> Value:
        return super()._penalised(y, self.learning_rate)


class ShrunkBeforeThreshold(Mistake):
    """the L2 penalty is applied before the L1 threshold"""

    of = Proximal

    def _penalised(self, y: Value, rate: Value) -> Value:
        return soft_threshold(y / (1 + rate * self.l2), rate * self.l1)


class ThresholdWithoutRate(Mistake):
    """the L1 threshold is not multiplied by the learning rate"""

    of = Proximal

    def _penalised(self, y: Value, rate: Value) -> Value:
        return soft_threshold(y, self.l1) / (1 + rate * self.l2)


class ThresholdDoesNotGrow(Mistake):
    """the L1 threshold is not multiplied by the step count"""

    of = AdagradDA

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super(ThresholdDoesNotGrow, with_values(self, l1=self.l1 / t)).update(
            x, g, t, *slots
        )
