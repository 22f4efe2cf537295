"""Adadelta."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import hyperparameter


@dataclass(frozen=True)
class Adadelta(rule.Rule):
    """Scale the gradient by the size of recent steps over that of recent gradients.

    The step then has the weight's own units, so the paper needs no rate.

        v = ρ·v + (1 − ρ)·g²
        u = g · √(w + ε) / √(v + ε)
        w = ρ·w + (1 − ρ)·u²
        x = x − lr·u

    Attributes:
        rho: ρ, how much of the old v and w each step keeps.
        epsilon: It also sets the size of the first steps.

    The frameworks agree on the formula. The default rate is 1 in PyTorch, and 0.001 in Keras.

    Zeiler, "ADADELTA: An Adaptive Learning Rate Method", https://arxiv.org/abs/1212.5701
    """

    slots = ("v", "w")

    learning_rate: Value = settings.learning_rate(1.0)
    rho: Value = hyperparameter(0.9, probes=(0.75, 0.5, 0.9375), aliases=["decay"], below=1)
    epsilon: Value = settings.epsilon(1e-6)

    def update(self, x: Value, g: Value, t: int, v: Value, w: Value) -> tuple[Value, ...]:
        v = self._mean_square(v, g)
        u = g * self._guarded_root(w) / self._guarded_root(v)
        return x - self.learning_rate * u, v, self._average(w, u * u)

    def _mean_square(self, v: Value, g: Value) -> Value:
        return self._average(v, g * g)

    def _average(self, old: Value, new: Value) -> Value:
        return self.rho * old + (1 - self.rho) * new

    def _guarded_root(self, v: Value) -> Value:
        return np.sqrt(v + self.epsilon)
