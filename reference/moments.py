"""The two moving averages that Adam and its descendants share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .bound import Value
from .fields import hyperparameter, variant
from .rule import Rule


@dataclass(frozen=True)
class AdamFamily(Rule):
    """`epsilon_style` is "paper" for √(v/c2) + ε, and "hat" for (√v + ε) / √c2."""

    slots: ClassVar[tuple[str, ...]] = ("m", "v")

    beta1: Value = hyperparameter(0.9, probes=(0.75, 0.5, 0.9375, 0.0), aliases=["b1"], below=1)
    beta2: Value = hyperparameter(0.999, probes=(0.875, 0.5, 0.96875), aliases=["b2"], below=1)
    epsilon: Value = hyperparameter(1e-8, probes=(0.0625, 1.5, 2.0**-10), aliases=["eps"])
    epsilon_style: str = variant("paper", "hat")

    def _moments(self, g: Value, m: Value, v: Value) -> tuple[Value, Value]:
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * (g * g)
        return m, v

    def _corrections(self, t: int) -> tuple[Value, Value]:
        return 1 - self.beta1**t, 1 - self.beta2**t

    def _denominator(self, v: Value, c2: Value) -> Value:
        if self.epsilon_style == "paper":
            return np.sqrt(v / c2) + self.epsilon
        return (np.sqrt(v) + self.epsilon) / np.sqrt(c2)

    def _direction(self, m: Value, v: Value, t: int) -> Value:
        c1, c2 = self._corrections(t)
        return m / c1 / self._denominator(v, c2)
