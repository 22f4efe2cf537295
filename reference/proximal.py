"""Proximal gradient descent and proximal Adagrad."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import hyperparameter
from .penalties import l1_field, l2_field, soft_threshold


@dataclass(frozen=True)
class Proximal(rule.Rule):
    """A step against the gradient, after which both penalties are applied exactly."""

    l1: Value = l1_field()
    l2: Value = l2_field()

    def _penalised(self, y: Value, rate: Value) -> Value:
        return soft_threshold(y, rate * self.l1) / (1 + rate * self.l2)


@dataclass(frozen=True)
class ProximalGradientDescent(Proximal):
    """Step against the gradient, then apply L1 and L2 penalties exactly. Small weights become 0.

        y = x − lr·g
        x = sign(y) · max(|y| − lr·λ1, 0) / (1 + lr·λ2)

    Attributes:
        l1, l2: λ1 and λ2.

    Duchi and Singer, "Efficient Online and Batch Learning Using Forward Backward Splitting",
    https://jmlr.org/papers/v10/duchi09a.html
    """

    other_names = ("ProximalSGD", "ProximalGD", "ProxSGD", "ProxGD", "ISTA", "FOBOS")

    learning_rate: Value = settings.learning_rate(0.01)

    def update(self, x: Value, g: Value, t: int) -> tuple[Value, ...]:
        return (self._penalised(x - self.learning_rate * g, self.learning_rate),)


@dataclass(frozen=True)
class ProximalAdagrad(Proximal):
    """Proximal gradient descent in which each element has Adagrad's rate.

        v = v + g²
        η = lr / (√v + ε)
        y = x − η·g
        x = sign(y) · max(|y| − η·λ1, 0) / (1 + η·λ2)

    Attributes:
        initial_accumulator_value: Where v starts.
        epsilon: TensorFlow has none, and so needs v to start above 0.
        l1, l2: λ1 and λ2.

    Duchi, Hazan and Singer, "Adaptive Subgradient Methods for Online Learning and Stochastic
    Optimization", https://jmlr.org/papers/v12/duchi11a.html
    """

    slots = ("v",)

    initial_accumulator_value: float = hyperparameter(
        0.1,
        probes=(0.25, 2.0),
        aliases=["initial_accumulator"],
        optional=True,
        absent=0.0,
        is_initial=True,
    )
    epsilon: Value = settings.epsilon(0.0, optional=True)

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return (np.full(shape, self.initial_accumulator_value),)

    def update(self, x: Value, g: Value, t: int, v: Value) -> tuple[Value, ...]:
        v = v + g * g
        rate = self.learning_rate / (np.sqrt(v) + self.epsilon)
        return self._penalised(x - rate * g, rate), v
