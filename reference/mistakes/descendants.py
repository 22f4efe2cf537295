"""Mistakes in Yogi, AdEMAMix, Adan, ADOPT and NovoGrad."""

from __future__ import annotations

import numpy as np

from .. import ADOPT, Adan, AdEMAMix, NovoGrad, Yogi
from ..bound import Value
from .base import Mistake


class SquaredTwice(Mistake):
    """the squared gradient is squared again"""

    of = Yogi

    def _change(self, v: Value, square: Value) -> Value:
        return super()._change(v, square * square)


class SquaredTwiceOutsideSign(Mistake):
    """the squared gradient is squared again"""

    of = Yogi

    def _change(self, v: Value, square: Value) -> Value:
        return super()._change(v, square) * square


class NoSign(Mistake):
    """v moves by its distance from the squared gradient, as in Adam, and not by the sign of that"""

    of = Yogi

    def _change(self, v: Value, square: Value) -> Value:
        return v - square


class SlowAverageDebiasedWithFast(Mistake):
    """the bias correction of the fast average is applied to the slow average too"""

    of = AdEMAMix

    def _slow(self, s: Value, t: int) -> Value:
        return s / self._corrections(t)[0]


class SlowAverageDebiased(Mistake):
    """the slow average gets a bias correction, with beta3"""

    of = AdEMAMix

    def _slow(self, s: Value, t: int) -> Value:
        return s / (1 - self.beta3**t)


class LinearBeta3(Mistake):
    """beta3 warms up in a straight line, and not its half-life"""

    of = AdEMAMix

    def _beta3(self, t: int, warmup: int) -> Value:
        return self.beta1 + (self.beta3 - self.beta1) * min(t, warmup) / warmup


class NoBeta3WarmUp(Mistake):
    """beta3 does not warm up"""

    of = AdEMAMix

    def _beta3(self, t: int, warmup: int) -> Value:
        return self.beta3


class NoAlphaWarmUp(Mistake):
    """alpha does not warm up"""

    of = AdEMAMix

    def _alpha(self, t: int, warmup: int) -> Value:
        return self.alpha


class AlphaGrowsForever(Mistake):
    """alpha goes on growing after its warm-up"""

    of = AdEMAMix

    def _alpha(self, t: int, warmup: int) -> Value:
        return self.alpha * t / warmup if warmup > 1 else self.alpha


class ChangeWeightedAsInPaper(Mistake):
    """the gradient's change is weighted by 1 - beta2, which is right only for the paper's betas"""

    of = Adan

    def _ahead(self, now: Value, change: Value) -> Value:
        return now + (1 - self.beta2) * change


class FirstChangeIsGradient(Mistake):
    """the previous gradient starts at 0, and not at the first gradient"""

    of = Adan

    def _change(self, g: Value, previous: Value, has_begun: Value) -> Value:
        return g - previous


class PreviousGradientIsAliased(Mistake):
    """the gradient's change is always 0, as if the previous gradient were not a copy"""

    of = Adan

    def _change(self, g: Value, previous: Value, has_begun: Value) -> Value:
        return 0 * g


class DividesByNewMoment(Mistake):
    """the gradient is divided by a second moment that already holds it"""

    of = ADOPT

    def _guarded_root(self, old: Value, new: Value) -> Value:
        return super()._guarded_root(new, new)


class EpsilonAdded(Mistake):
    """epsilon is added to the root of v, and is not a floor under it"""

    of = ADOPT

    def _guarded_root(self, old: Value, new: Value) -> Value:
        return np.sqrt(old) + self.epsilon


class FirstSquareDamped(Mistake):
    """v starts at (1 - beta2) times the first squared gradient"""

    of = ADOPT

    def _first_square(self, g: Value) -> Value:
        return (1 - self.beta2) * (g * g)


class NormNotSquared(Mistake):
    """v averages the gradient's norm, and not its square"""

    of = NovoGrad

    def _square(self, g: Value) -> Value:
        return np.linalg.norm(g)


class MeanOfSquares(Mistake):
    """v averages the mean of the squares, and not their sum"""

    of = NovoGrad

    def _square(self, g: Value) -> Value:
        return np.mean(g * g)


class StartsFromZero(Mistake):
    """v starts from 0, and not from the first gradient's squared norm"""

    of = NovoGrad

    def _mean_square(self, v: Value, square: Value, has_begun: Value) -> Value:
        return super()._mean_square(v, square, True)
