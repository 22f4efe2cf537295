"""RMSprop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import hyperparameter, option, variant, with_values
from .momentum import Momentum

_PLAIN: dict[str, Any] = {"shown_at": {"momentum": 0.0}, "needs": "momentum", "is_quiet": True}


@dataclass(frozen=True)
class RMSprop(Momentum):
    """Divide the gradient by its recent root mean square, so that all elements move alike.

        v = ρ·v + (1 − ρ)·g²
        b = μ·b + g / (√v + ε)
        x = x − lr·b

    Attributes:
        rho: ρ, how much of the old v each step keeps.
        momentum: μ. `nesterov` and `rate_enters` are as in `SGD`.
        centered: Take the variance v − m² for v, where m = ρ·m + (1 − ρ)·g.
        epsilon_use: PyTorch has ε "added" to the root. Keras, TensorFlow 1 and optax have it
            "under_root".
        start: v starts at 1 in TensorFlow 1, and at 0 elsewhere.
        epsilon_without_momentum, sparse_without_momentum: Keras 2's legacy class has other code
            for μ = 0, in which ε is "added" and sparse steps are "hybrid".

    Tieleman and Hinton, "Neural Networks for Machine Learning", lecture 6.5. The centered form is
    from Graves, https://arxiv.org/abs/1308.0850
    """

    slots = ("v", "m", "b")

    rho: Value = hyperparameter(
        0.9,
        probes=(0.875, 0.5, 0.96875),
        aliases=["alpha", "decay", "decay_rate", "beta", "beta2"],
        below=1,
    )
    epsilon: Value = settings.epsilon(1e-8)
    centered: bool = option(False, on=True)
    epsilon_use: str = variant("added", "under_root")
    start: int = variant(0, 1)
    epsilon_without_momentum: str = variant("same", "added", **_PLAIN)
    sparse_without_momentum: str = variant("same", "hybrid", shown_by=["sparse"], **_PLAIN)

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return np.full(shape, float(self.start)), np.zeros(shape), np.zeros(shape)

    def update(self, x: Value, g: Value, t: int, v: Value, m: Value, b: Value) -> tuple[Value, ...]:
        v = self._mean_square(v, g)
        m = self._average(m, g) if self.centered else m
        x, b = self._descend(x, g / self._guarded_root(v - m * m if self.centered else v), b)
        return x, v, m, b

    def step(self, x: Value, gradient: Value, state: rule.State) -> tuple[Value, rule.State]:
        own = {"epsilon_use": self.epsilon_without_momentum, "sparse": self.sparse_without_momentum}
        changed = {name: way for name, way in own.items() if way != "same" and self.momentum == 0}
        return super(RMSprop, with_values(self, **changed)).step(x, gradient, state)

    def _mean_square(self, v: Value, g: Value) -> Value:
        return self._average(v, g * g)

    def _average(self, old: Value, new: Value) -> Value:
        return self.rho * old + (1 - self.rho) * new

    def _guarded_root(self, v: Value) -> Value:
        if self.epsilon_use == "under_root":
            return np.sqrt(v + self.epsilon)
        return np.sqrt(v) + self.epsilon
