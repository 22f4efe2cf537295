"""Mistakes in Adam and its descendants."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from .. import (
    MADGRAD,
    AdaBelief,
    Adafactor,
    AdagradDA,
    Adamax,
    Adamirror,
    AMSGrad,
    NAdam,
    RAdam,
    ScheduleFreeAdamW,
)
from ..amsgrad import Maximum
from ..bound import Value
from ..fields import with_values
from ..moments import AdamFamily
from ..options import NESTEROV, with_options
from ..rule import Rule
from .base import Mistake

_COUNTING = (AdamFamily, Adamax, Adafactor, AdagradDA, MADGRAD, ScheduleFreeAdamW)


class EpsilonNegated(Mistake):
    """epsilon is subtracted, not added"""

    def _denominator(self, v: Value, c2: Value) -> Value:
        return AdamFamily._denominator(with_values(self, epsilon=-self.epsilon), v, c2)


class NoRoot(Mistake):
    """the square root of the second moment is not taken"""

    def _denominator(self, v: Value, c2: Value) -> Value:
        return super()._denominator(v * v, c2)


class FirstMomentBiased(Mistake):
    """the first moment is not debiased"""

    def _corrections(self, t: int) -> Value:
        return 1, super()._corrections(t)[1]


class SecondMomentBiased(Mistake):
    """the second moment is not debiased"""

    def _corrections(self, t: int) -> Value:
        return super()._corrections(t)[0], 1


class DebiasingStored(Mistake):
    """the debiased moments are written back into the slots"""

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        x, m, v, *others = super().update(x, g, t, *slots)
        c1, c2 = self._corrections(t)
        return (x, m / c1, v / c2, *others)


class StepAhead(Mistake):
    """the step count is off by one: it starts at 2"""

    of = _COUNTING

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super().update(x, g, t + 1, *slots)


class StepBehind(Mistake):
    """the step count is off by one: it lags a step behind"""

    of = _COUNTING

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super().update(x, g, max(t - 1, 1), *slots)


class StepFrozen(Mistake):
    """the step count never advances"""

    of = _COUNTING

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super().update(x, g, 1, *slots)


class StepPerVariable(Mistake):
    """the step count advances once per variable, not once per step"""

    of = _COUNTING
    _stride, _offset = 1, 0

    @staticmethod
    def shown_by(steps: Sequence[Sequence[Value]]) -> bool:
        return 1 < len(steps[0]) < 9

    def for_variable(self, name: str) -> Value:
        return with_values(self, _stride=len(self._names), _offset=self._names.index(name))

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super().update(x, g, (t - 1) * self._stride + self._offset + 1, *slots)


class NoDampening(Mistake):
    """the gradient enters the first moment without its factor 1 - beta1"""

    def _moments(self, g: Value, m: Value, v: Value) -> Value:
        return self.beta1 * m + g, super()._moments(g, m, v)[1]


class NesterovMomentum(Mistake):
    """the step uses Nesterov momentum"""

    nesterov_style = "ahead"

    @classmethod
    def made_in(cls, rule: Rule, names: Sequence[str]) -> Rule:
        return with_values(with_options(rule, [NESTEROV]), nesterov_style=cls.nesterov_style)


class PlainNesterovMomentum(NesterovMomentum):
    """the step uses Nesterov momentum"""

    nesterov_style = "plain"


class NoMaximum(Mistake):
    """the maximum of the second moment is not taken, or not stored"""

    of = Maximum

    def _largest(self, w: Value, v: Value) -> Value:
        return v


class ShortMaximum(Mistake):
    """the maximum is taken over the last two steps only"""

    of = AMSGrad

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value, w: Value) -> Value:
        return super().update(x, g, t, m, v, v)


class NoRectifier(Mistake):
    """the rectifier r is not applied"""

    of = RAdam

    def _rectifier(self, rho_inf: Value, rho: Value) -> Value:
        return 1


class RectifierWithoutRoot(Mistake):
    """the rectifier r lacks its square root"""

    of = RAdam

    def _rectifier(self, rho_inf: Value, rho: Value) -> Value:
        return np.square(super()._rectifier(rho_inf, rho))


class LateThreshold(Mistake):
    """rectification starts late: the threshold on rho is about 6"""

    of = RAdam

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super(LateThreshold, with_values(self, threshold=6)).update(x, g, t, *slots)


class BiasedWarmUp(Mistake):
    """the warm-up steps use the first moment without debiasing it"""

    of = RAdam

    def _warming_up(self, m: Value, t: int) -> Value:
        return m


class NoFactorTwo(Mistake):
    """the current step lacks its factor 2"""

    of = Adamirror

    def _mirror(self, x: Value, u: Value, last: Value) -> Value:
        return super()._mirror(x, u / 2, last)


class NoPreviousTerm(Mistake):
    """the previous step is never taken back"""

    of = Adamirror

    def _mirror(self, x: Value, u: Value, last: Value) -> Value:
        return super()._mirror(x, u, 0.0)


class PreviousIsCurrent(Mistake):
    """the step taken back is the current one, which leaves plain Adam"""

    of = Adamirror

    def _mirror(self, x: Value, u: Value, last: Value) -> Value:
        return super()._mirror(x, u, u)


class NoLookAhead(Mistake):
    """the gradient's own term is missing from the Nesterov step"""

    of = NAdam

    def _look_ahead(self, momentum: Value, gradient: Value) -> Value:
        return momentum


class ProductNotKept(Mistake):
    """the running product of the momentum schedule is not kept"""

    of = NAdam

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value, p: Value) -> Value:
        return (*super().update(x, g, t, m, v, p)[:-1], p)


class BeliefInOldMean(Mistake):
    """the gradient is compared with the mean from before its update"""

    of = AdaBelief

    def _moments(self, g: Value, m: Value, v: Value) -> Value:
        return super()._moments(g, m, v)[0], self.beta2 * v + (1 - self.beta2) * np.square(g - m)


class NoBelief(Mistake):
    """the second moment is of the gradient, as in Adam, and not of its distance from the mean"""

    of = AdaBelief

    def _moments(self, g: Value, m: Value, v: Value) -> Value:
        return AdamFamily._moments(self, g, m, v)


class BiasedAdamax(Mistake):
    """the first moment is not debiased"""

    of = Adamax

    def _correction(self, t: int) -> Value:
        return 1


class DebiasedMaximum(Mistake):
    """the running maximum is debiased, as Adam's second moment is"""

    of = Adamax

    def _correction(self, t: int) -> Value:
        return super()._correction(t) / (1 - self.beta2**t)


class SignedMaximum(Mistake):
    """the maximum is taken of the gradient, and not of its absolute value"""

    of = Adamax

    def _largest(self, u: Value, g: Value, epsilon: Value) -> Value:
        return np.maximum(u, g + epsilon)
