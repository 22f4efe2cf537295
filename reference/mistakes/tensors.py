"""Mistakes in LAMB, LARS, Adafactor and Muon."""

from __future__ import annotations

import numpy as np

from .. import LAMB, LARS, Adafactor, Muon
from ..bound import Value
from ..fields import with_values
from .base import Mistake


class NoTrustRatio(Mistake):
    """the trust ratio is not applied"""

    of = (LAMB, LARS)

    def _trust_ratio(self, x: Value, u: Value) -> Value:
        return 1


class TrustRatioInverted(Mistake):
    """the trust ratio is upside down"""

    of = LAMB

    def _trust_ratio(self, x: Value, u: Value) -> Value:
        return 1 / super()._trust_ratio(x, u)


class StuckAtZero(Mistake):
    """a weight of norm zero gets a trust ratio of 0, and so never moves"""

    of = LAMB

    def _trust_ratio(self, x: Value, u: Value) -> Value:
        return np.where(np.linalg.norm(x) > 0, super()._trust_ratio(x, u), 0.0)


class DecayOutsideNorm(Mistake):
    """the trust ratio is taken before the decay is added to the step"""

    of = LAMB

    def _trust_ratio(self, x: Value, u: Value) -> Value:
        return super()._trust_ratio(x, u - self.weight_decay * x)


class NormsSwapped(Mistake):
    """the trust ratio is upside down"""

    of = LARS

    def _trust_ratio(self, weight: Value, size: Value) -> Value:
        return super()._trust_ratio(size, weight)


class DecayOutsideRatio(Mistake):
    """the decay is not multiplied by the trust ratio"""

    of = LARS

    def _scaled(self, ratio: Value, g: Value, decay: Value) -> Value:
        return ratio * g + decay


class NoGuardAtZero(Mistake):
    """a weight of norm zero gets a trust ratio of 0, and so never moves"""

    of = LARS

    def _adapted(self, x: Value, g: Value) -> Value:
        return np.where(np.linalg.norm(x) > 0, super()._adapted(x, g), 0.0)


class NoUpdateClipping(Mistake):
    """the update is not clipped by its root mean square"""

    of = Adafactor

    def _excess(self, g: Value, root: Value) -> Value:
        return 1


class NotNormalised(Mistake):
    """the product of the row and column means is not divided by the mean of the rows"""

    of = Adafactor

    def _normaliser(self, rows: Value, axis: int) -> Value:
        return 1


class NotFactored(Mistake):
    """the second moment of a matrix is not factored"""

    of = Adafactor

    def _factored_axes(self, shape: tuple[int, ...]) -> Value:
        return ()


class OneIterationTooFew(Mistake):
    """there is one Newton-Schulz iteration too few"""

    of = Muon
    _more = -1

    def _orthogonalised(self, x: Value, epsilon: Value) -> Value:
        rule = with_values(self, ns_steps=self.ns_steps + self._more)
        return super(OneIterationTooFew, rule)._orthogonalised(x, epsilon)


class OneIterationTooMany(OneIterationTooFew):
    """there is one Newton-Schulz iteration too many"""

    _more = 1


class NoNesterovTerm(Mistake):
    """the Nesterov term is missing"""

    of = Muon

    def _ahead(self, g: Value, m: Value, t: int) -> Value:
        return m


class SquareTransposed(Mistake):
    """the step of a square matrix is transposed"""

    of = Muon

    def _orthogonalised(self, x: Value, epsilon: Value) -> Value:
        u = super()._orthogonalised(x, epsilon)
        return u.T if x.shape[0] == x.shape[1] else u
