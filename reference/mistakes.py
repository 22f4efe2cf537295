"""Common mistakes, each as the few lines by which it departs from a rule.

A mistake is mixed into a rule of the kind in `of`. Its docstring is what users read.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Sequence

import numpy as np

from .adamirror import Adamirror
from .adamw import AdamW
from .amsgrad import AMSGrad, Maximum
from .bound import Bounded, Value
from .fields import with_values
from .moments import AdamFamily
from .options import NESTEROV, with_options
from .powersign import PowerSign
from .radam import RAdam
from .rule import Rule, State
from .sparse import SparseGradient

MISTAKES: list[type[Mistake]] = []

if TYPE_CHECKING:
    _AnyRule = Any
else:
    _AnyRule = object


class Mistake(_AnyRule):
    of: ClassVar[type[Rule]] = AdamFamily

    def __init_subclass__(cls) -> None:
        if cls.__doc__:
            MISTAKES.append(cls)

    @staticmethod
    def shown_by(steps: Sequence[Sequence[Value]]) -> bool:
        """Whether these gradients, by step and by variable, could show it."""
        return True

    @classmethod
    def made_in(cls, rule: Rule, names: Sequence[str]) -> Rule:
        """`rule` with this mistake, for variables of these names."""
        plain = getattr(rule, "_plain", type(rule))
        kind = type(cls.__name__, (cls, plain), {})
        # A mistake lies in the rule itself, below its options.
        kind = kind if plain is type(rule) else type(cls.__name__, (type(rule), kind), {})
        mistaken: Rule = object.__new__(kind)
        vars(mistaken).update(vars(rule), _names=tuple(names))
        return mistaken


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

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super().update(x, g, t + 1, *slots)


class StepBehind(Mistake):
    """the step count is off by one: it lags a step behind"""

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super().update(x, g, max(t - 1, 1), *slots)


class StepFrozen(Mistake):
    """the step count never advances"""

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super().update(x, g, 1, *slots)


class StepPerVariable(Mistake):
    """the step count advances once per variable, not once per step"""

    _stride, _offset = 1, 0

    @staticmethod
    def shown_by(steps: Sequence[Sequence[Value]]) -> bool:
        return 1 < len(steps[0]) < 9

    def for_variable(self, name: str) -> Value:
        return with_values(self, _stride=len(self._names), _offset=self._names.index(name))

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super().update(x, g, (t - 1) * self._stride + self._offset + 1, *slots)


class NoState(Mistake):
    """the slots are not kept from one step to the next"""

    of = Rule

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return (super().update(x, g, t, *slots)[0], *slots)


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


class CoupledDecay(Mistake):
    """the decay is added to the gradient, as L2, and not decoupled from the moments"""

    of = AdamW

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return super(CoupledDecay, with_values(self, decay_style="l2")).update(x, g, t, *slots)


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


class OldAverage(Mistake):
    """the sign is taken from the moving average before its update"""

    of = PowerSign

    def update(self, x: Value, g: Value, t: int, m: Value) -> Value:
        return super(OldAverage, with_values(self, _old=m)).update(x, g, t, m)

    def _agreement(self, g: Value, m: Value) -> Value:
        return super()._agreement(g, self._old)


class ZeroIsPositive(Mistake):
    """the sign of zero is taken as +1"""

    of = PowerSign

    def _agreement(self, g: Value, m: Value) -> Value:
        return np.sign(g) * np.where(m >= 0, 1.0, -1.0)


class BaseAsLogarithm(Mistake):
    """base is used in place of its logarithm"""

    of = PowerSign

    def update(self, x: Value, g: Value, t: int, m: Value) -> Value:
        return super(BaseAsLogarithm, with_values(self, base=np.exp(self.base))).update(x, g, t, m)


class _RepeatedIndices(Mistake):
    of: ClassVar[type[Rule]] = Rule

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

    of = AdamFamily
    _squares = None

    def _misread(self, gradient: SparseGradient, x: Bounded) -> Value:
        squares = SparseGradient(gradient.indices, gradient.values**2)
        return with_values(self, _squares=squares._to_bounded(x.value.shape, x.precision)), gradient

    def _moments(self, g: Value, m: Value, v: Value) -> Value:
        root = g if self._squares is None else np.sqrt(self._squares)
        return super()._moments(g, m, v)[0], super()._moments(root, m, v)[1]


class OneRepeatWins(_RepeatedIndices):
    """of the rows that share an index, only the last counts"""

    def _misread(self, gradient: SparseGradient, x: Bounded) -> Value:
        indices, last = np.unique(gradient.indices[::-1], return_index=True)
        return self, SparseGradient(indices, gradient.values[::-1][last])


class RepeatsAveraged(_RepeatedIndices):
    """rows that share an index are averaged, not summed"""

    def _misread(self, gradient: SparseGradient, x: Bounded) -> Value:
        counts = np.bincount(gradient.indices)[gradient.indices]
        return self, SparseGradient(gradient.indices, gradient.values / counts)
