"""AdagradDA."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import hyperparameter
from .penalties import l1_field, l2_field, soft_threshold


@dataclass(frozen=True)
class AdagradDA(rule.Rule):
    """Set each weight from the sum of all its gradients. The L1 penalty makes most weights 0.

    The weights that it starts from play no part.

        s = s + g
        v = v + g²
        x = −lr · sign(s) · max(|s| − t·λ1, 0) / (√v + t·lr·λ2)

    Attributes:
        initial_accumulator_value: Where v starts.
        l1, l2: λ1 and λ2.

    TensorFlow 1 reads t from the `global_step` that its constructor is given.

    Duchi, Hazan and Singer, "Adaptive Subgradient Methods for Online Learning and Stochastic
    Optimization", https://jmlr.org/papers/v12/duchi11a.html
    """

    slots = ("s", "v")

    learning_rate: Value = settings.learning_rate(0.01)
    initial_accumulator_value: float = hyperparameter(
        0.1,
        probes=(0.25, 2.0),
        aliases=["initial_gradient_squared_accumulator_value", "initial_accumulator"],
        is_initial=True,
    )
    l1: Value = l1_field()
    l2: Value = l2_field()

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return np.zeros(shape), np.full(shape, self.initial_accumulator_value)

    def update(self, x: Value, g: Value, t: int, s: Value, v: Value) -> tuple[Value, ...]:
        s, v = s + g, v + g * g
        curvature = np.sqrt(v) + t * self.learning_rate * self.l2
        return -self.learning_rate * soft_threshold(s, t * self.l1) / curvature, s, v
