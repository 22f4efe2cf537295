"""Adagrad."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import option, variant


@dataclass(frozen=True)
class Adagrad(rule.Rule):
    """Divide the gradient by the root of all its squares so far. Rare features keep a high rate.

        v = v + g²
        x = x − lr/(1 + η·(t − 1)) · g / (√v + ε)

    Attributes:
        initial_accumulator_value: Where v starts. The default is 0 in PyTorch, and 0.1 elsewhere.
        epsilon: TensorFlow 1 has none.
        lr_decay: η, which only PyTorch has.
        epsilon_use: PyTorch and Keras 2's legacy class have ε "added" to the root. Later Keras and
            optax have it "under_root".

    Duchi, Hazan and Singer, "Adaptive Subgradient Methods for Online Learning and Stochastic
    Optimization", https://jmlr.org/papers/v12/duchi11a.html
    """

    slots = ("v",)

    learning_rate: Value = settings.learning_rate(0.01)
    initial_accumulator_value: float = settings.initial_accumulator()
    epsilon: Value = settings.epsilon(1e-10, optional=True, absent=0.0)
    lr_decay: Value = option(0.0, on=0.25)
    epsilon_use: str = variant("added", "under_root", needs="epsilon")
    # Only `lr_decay` reads the count, and PyTorch keeps one for each variable.
    step_count: str = variant("per_variable", "global", shown_by=["gaps"])

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return (np.full(shape, self.initial_accumulator_value),)

    def update(self, x: Value, g: Value, t: int, v: Value) -> tuple[Value, ...]:
        v = self._accumulated(v, g)
        rate = self.learning_rate / (1 + self.lr_decay * (t - 1))
        return x - rate * g / self._guarded_root(v), v

    def _accumulated(self, v: Value, g: Value) -> Value:
        return v + g * g

    def _guarded_root(self, v: Value) -> Value:
        if self.epsilon_use == "under_root":
            return np.sqrt(v + self.epsilon)
        return np.sqrt(v) + self.epsilon
