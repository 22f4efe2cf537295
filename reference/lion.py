"""Lion."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value, inexact
from .decay import weight_decay
from .fields import hyperparameter


@dataclass(frozen=True)
class Lion(rule.Rule):
    """Move every element by the same amount, in the direction of a sign. It needs only one slot.

        x = x − lr · (sign(β1·m + (1 − β1)·g) + λ·x)
        m = β2·m + (1 − β2)·g

    Attributes:
        beta1: How much the old m counts in this step's direction.
        beta2: How much of the old m is kept.
        weight_decay: λ. The default is 0.001 in optax, and 0 elsewhere.

    The frameworks agree on the formula.

    Chen and others, "Symbolic Discovery of Optimization Algorithms",
    https://arxiv.org/abs/2302.06675
    """

    slots = ("m",)

    learning_rate: Value = settings.learning_rate(0.0001)
    beta1: Value = hyperparameter(0.9, probes=(0.75, 0.5), below=1)
    beta2: Value = hyperparameter(0.99, probes=(0.875, 0.5), below=1)
    weight_decay: Value = weight_decay(0.0)

    def update(self, x: Value, g: Value, t: int, m: Value) -> tuple[Value, ...]:
        direction = self._masked(self._direction(g, m)) + self.weight_decay * x
        # Keras 2 gets the new m from the blend above, through β2/β1.
        m = inexact(self.beta2 * m + (1 - self.beta2) * g)
        return x - self.learning_rate * direction, m

    def _direction(self, g: Value, m: Value) -> Value:
        return np.sign(self.beta1 * m + (1 - self.beta1) * g)
