"""LARS."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import settings
from .bound import Value
from .decay import weight_decay
from .fields import hyperparameter, variant
from .sgd import SGD


@dataclass(frozen=True)
class LARS(SGD):
    """SGD in which each tensor's gradient is scaled to that tensor's size, for very large batches.

        q = η·‖x‖ / (‖g‖ + λ·‖x‖ + ε), or 1 if either norm is 0
        b = μ·b + q·(g + λ·x)
        x = x − lr·b

    Attributes:
        momentum: μ. `nesterov`, `dampening` and `rate_enters` are as in `SGD`.
        trust_coefficient: η.
        weight_decay: λ.
        norm: The paper adds the two norms ("sum"). optax takes ‖g + λ·x‖ ("decayed").
        vectors: Some ports give a bias or a norm's scale "plain" SGD, with no q and no decay.
        zero_gradient: At g = 0 timm still "decays", with q = 1. Others keep the formula for q
            ("scaled"), and in torch-optimizer the tensor "rests".
        without_decay: At λ = 0, timm and torch-optimizer leave out q ("sgd").

    You, Gitman and Ginsburg, "Large Batch Training of Convolutional Networks",
    https://arxiv.org/abs/1708.03888
    """

    elementwise = False

    trust_coefficient: Value = hyperparameter(
        0.001, probes=(0.375, 0.625), aliases=["trust_coeff", "trust_coef", "trust", "eta", "eeta"]
    )
    epsilon: Value = settings.epsilon(0.0, optional=True)
    weight_decay: Value = weight_decay(0.0)
    norm: str = variant("sum", "decayed", needs="weight_decay")
    vectors: str = variant("adapted", "plain")
    zero_gradient: str = variant("decays", "scaled", "rests", needs="weight_decay", is_quiet=True)
    without_decay: str = variant(
        "lars", "sgd", shown_at={"weight_decay": 0.0}, needs="weight_decay", is_quiet=True
    )

    def update(self, x: Value, g: Value, t: int, b: Value) -> tuple[Value, ...]:
        is_plain = self.vectors == "plain" and np.ndim(x) < 2
        return super().update(x, g if is_plain else self._adapted(x, g), t, b)

    def _adapted(self, x: Value, g: Value) -> Value:
        u = g + self.weight_decay * x
        weight, gradient = np.linalg.norm(x), np.linalg.norm(g)
        size = (
            np.linalg.norm(u) if self.norm == "decayed" else gradient + self.weight_decay * weight
        )
        is_scaled = np.minimum(weight, size if self.zero_gradient == "scaled" else gradient) > 0
        if self.without_decay == "sgd":
            is_scaled = is_scaled & (self.weight_decay > 0)
        scaled = self._scaled(
            self._trust_ratio(weight, size + self.epsilon), g, self.weight_decay * x
        )
        return np.where(is_scaled, scaled, g if self.zero_gradient == "rests" else u)

    def _scaled(self, ratio: Value, g: Value, decay: Value) -> Value:
        return ratio * (g + decay)

    def _trust_ratio(self, weight: Value, size: Value) -> Value:
        return self.trust_coefficient * weight / size
