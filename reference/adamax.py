"""Adamax."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import hyperparameter, variant


@dataclass(frozen=True)
class Adamax(rule.Rule):
    """Adam with the largest recent gradient in place of the root mean square.

        m = β1·m + (1 − β1)·g
        u = max(β2·u, |g|)
        x = x − lr · m/(1 − β1^t) / (u + ε)

    Attributes:
        beta1, beta2: How much of the old m and u each step keeps.
        epsilon_use: The paper has no ε. Keras has it "added" to the denominator, as above. PyTorch
            and optax have it "in_maximum": u = max(β2·u, |g| + ε).

    Kingma and Ba, "Adam: A Method for Stochastic Optimization", section 7.1,
    https://arxiv.org/abs/1412.6980
    """

    slots = ("m", "u")

    learning_rate: Value = settings.learning_rate(0.002)
    beta1: Value = hyperparameter(0.9, probes=(0.75, 0.5, 0.9375, 0.0), below=1)
    beta2: Value = hyperparameter(0.999, probes=(0.875, 0.5, 0.96875), below=1)
    epsilon: Value = settings.epsilon(1e-8)
    epsilon_use: str = variant("added", "in_maximum")

    def update(self, x: Value, g: Value, t: int, m: Value, u: Value) -> tuple[Value, ...]:
        inside, outside = (0, self.epsilon) if self.epsilon_use == "added" else (self.epsilon, 0)
        m = self.beta1 * m + (1 - self.beta1) * g
        u = self._largest(self.beta2 * u, g, inside)
        return x - self.learning_rate / self._correction(t) * self._masked(m) / (u + outside), m, u

    def _largest(self, u: Value, g: Value, epsilon: Value) -> Value:
        return np.maximum(u, np.abs(g) + epsilon)

    def _correction(self, t: int) -> Value:
        return 1 - self.beta1**t
