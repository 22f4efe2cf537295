"""Mistakes in the rules that average their weights: ASGD, MADGRAD and schedule-free AdamW."""

from __future__ import annotations

import numpy as np

from .. import ASGD, MADGRAD, ScheduleFreeAdamW
from ..bound import Value
from ..fields import with_values
from .base import Mistake


class RateFallsEarly(Mistake):
    """the learning rate falls one step early"""

    of = ASGD

    def _rate(self, steps: int) -> Value:
        return super()._rate(steps + 1)


class SquareRoot(Mistake):
    """the square root of v is taken, and not its cube root"""

    of = MADGRAD

    def _guarded_root(self, v: Value) -> Value:
        return np.sqrt(v) + self.epsilon


class EqualWeights(Mistake):
    """later gradients do not get the greater weight √t"""

    of = MADGRAD

    def _weight(self, rate: Value, t: int) -> Value:
        return rate


class MomentumReversed(Mistake):
    """momentum and 1 - momentum are swapped"""

    of = MADGRAD

    def _towards(self, x: Value, target: Value) -> Value:
        return super()._towards(target, x)


class AverageFromNewZ(Mistake):
    """the old average is worked out from z after its step, as if the old z were not a copy"""

    of = ScheduleFreeAdamW

    def _before(self, y: Value, old_z: Value, new_z: Value) -> Value:
        return super()._before(y, new_z, new_z)


class BlendReversed(Mistake):
    """beta1 and 1 - beta1 are swapped"""

    of = ScheduleFreeAdamW

    def update(self, *arguments: Value) -> Value:
        return super(BlendReversed, with_values(self, beta1=1 - self.beta1)).update(*arguments)


class DecayAtZ(Mistake):
    """the weight decay is taken at z, and not at the weights that train"""

    of = ScheduleFreeAdamW

    def _decayed(self, y: Value, z: Value) -> Value:
        return z


class WeightedByNextRate(Mistake):
    """each step is weighted in the average by the learning rate of the next step"""

    of = ScheduleFreeAdamW
    _next: Value

    def _at(self, step: int, x: Value) -> Value:
        return with_values(super()._at(step, x), _next=super()._at(step + 1, x))

    def _weight(self, t: int, largest: Value) -> Value:
        return ScheduleFreeAdamW._weight(self._next, t + 1, largest)
