"""MADGRAD."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value, scalar_like
from .decay import weight_decay
from .fields import hyperparameter, option, variant


@dataclass(frozen=True)
class MADGRAD(rule.Rule):
    """Move towards a point that the sum of all gradients sets, seen from the first weights x₀.

        γ = (lr + ε)·√t
        s = s + γ·(g + λ·x)
        v = v + γ·(g + λ·x)²
        x = μ·x + (1 − μ)·(x₀ − s / (∛v + ε))

    Attributes:
        momentum: μ.
        weight_decay: λ.
        decoupled_decay: λ stays out of s and v, and x shrinks instead.
        decoupled: The authors' code takes (lr + ε)·λ·x off "after" the step. timm shrinks x by
            lr·λ "before" it.
        rate_offset: The authors' code adds "epsilon" to lr. The paper adds "none".
        at_rate_zero: At lr = 0 their code leaves that ε out, and so "rests". Its first releases,
            timm and optax keep it, and so a frozen weight "moves".

    Defazio and Jelassi, "Adaptivity without Compromise: A Momentumized, Adaptive, Dual Averaged
    Gradient Method for Stochastic Optimization", https://arxiv.org/abs/2101.11075
    """

    slots = ("s", "v", "first")
    copies = ("first",)

    learning_rate: Value = settings.learning_rate(0.01)
    momentum: Value = hyperparameter(0.9, probes=(0.75, 0.5, 0.9375, 0.0), below=1)
    epsilon: Value = settings.epsilon(1e-6)
    weight_decay: Value = weight_decay(0.0)
    decoupled_decay: bool = option(False, on=True, needs="weight_decay")
    decoupled: str = variant("after", "before", needs="decoupled_decay")
    rate_offset: str = variant("epsilon", "none", is_quiet=True)
    at_rate_zero: str = variant("rests", "moves", shown_by=["none"])

    def update(
        self, x: Value, g: Value, t: int, s: Value, v: Value, first: Value
    ) -> tuple[Value, ...]:
        rate, after = self._rate(), 0
        if not self.decoupled_decay:
            g = g + self.weight_decay * x
        elif self.decoupled == "before":
            x = x - self.learning_rate * self.weight_decay * x
        else:
            after = rate * self.weight_decay * x
        # Without momentum most ports keep no x₀, and work it out from x again.
        origin = np.where(self.momentum > 0, first, x + s / self._guarded_root(v))
        weight = self._weight(rate, t)
        s, v = s + weight * g, v + weight * (g * g)
        target = origin - s / self._guarded_root(v)
        return self._towards(x, target) - after, s, v, first

    def _rate(self) -> Value:
        if self.rate_offset == "none":
            return self.learning_rate
        is_offset = self.at_rate_zero == "moves" or self.learning_rate > 0
        return self.learning_rate + self.epsilon * is_offset

    def _weight(self, rate: Value, t: int) -> Value:
        return rate * t ** scalar_like(rate, 0.5)

    def _guarded_root(self, v: Value) -> Value:
        return v ** scalar_like(v, 1 / 3) + self.epsilon

    def _towards(self, x: Value, target: Value) -> Value:
        return self.momentum * x + (1 - self.momentum) * target
