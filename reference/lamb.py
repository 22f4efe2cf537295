"""LAMB."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import settings
from .bound import Value
from .decay import weight_decay
from .fields import variant
from .moments import AdamFamily


@dataclass(frozen=True)
class LAMB(AdamFamily):
    """Adam with each tensor's step scaled to that tensor's own size. It suits very large batches.

        u = Adam's step + λ·x
        x = x − lr · ‖x‖/‖u‖ · u, where the trust ratio ‖x‖/‖u‖ is 1 if either norm is 0

    Attributes:
        weight_decay: λ.
        decay_style: The paper and optax have the decay "inside" u. Keras shrinks x by lr·λ before
            the step ("scaled").
        debiasing: The paper's first versions and torch-optimizer have "none".
        without_decay: At λ = 0, timm leaves out the trust ratio ("adam").
        largest_norm: torch-optimizer counts ‖x‖ as 10 at most.

    You and others, "Large Batch Optimization for Deep Learning: Training BERT in 76 minutes",
    https://arxiv.org/abs/1904.00962
    """

    elementwise = False

    epsilon: Value = settings.epsilon(1e-6)
    weight_decay: Value = weight_decay(0.0)
    debiasing: str = variant("both", "none", is_quiet=True)
    decay_style: str = variant("inside", "scaled", needs="weight_decay")
    # At this rate the weights grow several times over with each step.
    largest_norm: int | None = variant(None, 10, shown_at={"learning_rate": 3.0}, is_quiet=True)
    without_decay: str = variant(
        "lamb", "adam", shown_at={"weight_decay": 0.0}, needs="weight_decay", is_quiet=True
    )

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        u = self._direction(m, v, t)
        if self.decay_style == "inside":
            u = u + self.weight_decay * x
        else:
            x = x - self.learning_rate * self.weight_decay * x
        return x - self.learning_rate * self._trust_ratio(x, u) * u, m, v

    def _trust_ratio(self, x: Value, u: Value) -> Value:
        weight, step = np.linalg.norm(x), np.linalg.norm(u)
        if self.largest_norm:
            weight = np.minimum(weight, self.largest_norm)
        ratio = np.where(np.minimum(weight, step) > 0, weight / step, 1.0)
        return (
            np.where(self.weight_decay > 0, ratio, 1.0) if self.without_decay == "adam" else ratio
        )
