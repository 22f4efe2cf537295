"""PowerSign (arXiv 1709.07417)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from . import rule
from .bound import Value
from .fields import hyperparameter
from .schedules import CosineDecay, LinearDecay, RestartDecay

_SIGN_DECAYS = (
    LinearDecay(12),
    CosineDecay(16),
    RestartDecay(16),
    CosineDecay(16, num_periods=1.5, zero_after=1.25),
    RestartDecay(16, num_periods=2, zero_after=1.4),
)


@dataclass(frozen=True)
class PowerSign(rule.Rule):
    """Scale the gradient up where it agrees in sign with its moving average, and down elsewhere."""

    slots = ("m",)

    learning_rate: Value = rule.learning_rate(0.1)
    base: Value = hyperparameter(math.e, probes=(2.0, 3.5, 0.75), optional=True)
    beta: Value = hyperparameter(
        0.9, probes=(0.75, 0.5, 0.9375, 0.0), aliases=("beta1", "momentum"), below=1
    )
    sign_decay: Value = hyperparameter(
        None, probes=(None, *_SIGN_DECAYS), aliases=["sign_decay_fn"], optional=True
    )

    def update(self, x: Value, g: Value, t: int, m: Value) -> tuple[Value, ...]:
        m = self.beta * m + (1 - self.beta) * g
        d = 1 if self.sign_decay is None else self.sign_decay
        return x - self.learning_rate * self.base ** (d * self._agreement(g, m)) * g, m

    def _agreement(self, g: Value, m: Value) -> Value:
        return np.sign(g) * np.sign(m)
