"""AdaBelief."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import settings
from .bound import Value
from .fields import option, variant, with_values
from .rectification import Rectification


@dataclass(frozen=True)
class AdaBelief(Rectification):
    """Adam that divides by how far gradients stray from their mean, and not by their size.

        m = β1·m + (1 − β1)·g
        v = β2·v + (1 − β2)·(g − m)² + ε
        x = x − lr · m/(1 − β1^t) / (√(v/(1 − β2^t)) + ε)

    Attributes:
        stored_epsilon: The paper and timm have ε "added" to v on each step. optax has "none"
            there, and adds its own `eps_root` instead.
        rectify: Warm up as `RAdam` does, with its `threshold` and `warm_up`.
        rectified_epsilon_style: `epsilon_style` while rectifying. timm changes to "hat" there.

    Zhuang and others, "AdaBelief Optimizer: Adapting Stepsizes by the Belief in Observed
    Gradients", https://arxiv.org/abs/2010.07468
    """

    epsilon: Value = settings.epsilon(1e-16)
    eps_root: Value = option(0.0, on=0.15625)
    rectify: bool = option(False, on=True)
    stored_epsilon: str = variant("added", "none")
    threshold: int = variant(5, 4, needs="rectify")
    warm_up: str = variant("momentum", "hold", needs="rectify")
    rectified_epsilon_style: str = variant("paper", "hat", needs="rectify")

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        v = v + self.eps_root + (self.epsilon if self.stored_epsilon == "added" else 0)
        if not self.rectify:
            return x - self.learning_rate * self._direction(m, v, t), m, v
        rectifying = with_values(self, epsilon_style=self.rectified_epsilon_style)
        return x - self.learning_rate * rectifying._rectified(m, v, t), m, v

    def _moments(self, g: Value, m: Value, v: Value) -> tuple[Value, Value]:
        m = self.beta1 * m + (1 - self.beta1) * g
        return m, self.beta2 * v + (1 - self.beta2) * np.square(g - m)

    def _moves(self, t: int) -> Value:
        return not self.rectify or super()._moves(t)
