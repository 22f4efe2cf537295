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
    """`epsilon_style` is "paper" for √(v/c2) + ε, and "hat" for (√v + ε) / √c2.

    `epsilon_use` and `debiasing` name departures from the papers, which a port must declare.
    """

    slots: ClassVar[tuple[str, ...]] = ("m", "v")

    beta1: Value = hyperparameter(0.9, probes=(0.75, 0.5, 0.9375, 0.0), aliases=["b1"], below=1)
    beta2: Value = hyperparameter(0.999, probes=(0.875, 0.5, 0.96875), aliases=["b2"], below=1)
    epsilon: Value = hyperparameter(1e-8, probes=(0.0625, 1.5, 2.0**-10), aliases=["eps"])
    epsilon_style: str = variant("paper", "hat")
    epsilon_use: str = variant(
        "added",
        departures={
            "under_root": "epsilon is added under the square root",
            "floor": "epsilon is a floor under the root of v, not added to it",
        },
    )
    debiasing: str = variant("both", departures={"none": "the moments are not debiased"})

    def _moments(self, g: Value, m: Value, v: Value) -> tuple[Value, Value]:
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * (g * g)
        return m, v

    def _corrections(self, t: int) -> tuple[Value, Value]:
        if self.debiasing == "none":
            return 1, 1
        return 1 - self.beta1**t, 1 - self.beta2**t

    def _denominator(self, v: Value, c2: Value) -> Value:
        if self.epsilon_style == "paper":
            return self._guarded_root(v / c2)
        return self._guarded_root(v) / np.sqrt(c2)

    def _guarded_root(self, v: Value) -> Value:
        if self.epsilon_use == "under_root":
            return np.sqrt(v + self.epsilon)
        if self.epsilon_use == "floor":
            return np.maximum(np.sqrt(v), self.epsilon)
        return np.sqrt(v) + self.epsilon

    def _direction(self, m: Value, v: Value, t: int) -> Value:
        c1, c2 = self._corrections(t)
        return m / c1 / self._denominator(v, c2)
