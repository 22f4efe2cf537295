"""NovoGrad."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .decay import weight_decay
from .fields import hyperparameter, option, variant
from .schedules import InverseTimeDecay


@dataclass(frozen=True)
class NovoGrad(rule.Rule):
    """Momentum on gradients that are divided by their tensor's recent norm. It needs one slot.

        v = β2·v + (1 − β2)·‖g‖², or ‖g‖² on the first step
        m = β1·m + g/(√v + ε) + λ·x
        x = x − lr·m

    Attributes:
        weight_decay: λ.
        grad_averaging: What enters m is multiplied by 1 − β1.
        amsgrad: The largest v so far stands for v.
        decoupled_decay: λ stays out of m, and x shrinks by lr·λ.
        first_mean: With `grad_averaging`, m's first term is "damped" too, as in NVIDIA's code, or
            is "undamped", as in TensorFlow Addons.
        rate_enters: As in `SGD`.
        starts: v is ‖g‖² for a tensor's "first_gradient", on the optimizer's "first_step", or as in
            NVIDIA's code "while_zero". They differ only after a zero or missing first gradient.

    Ginsburg and others, "Training Deep Networks with Stochastic Gradient Normalized by Layerwise
    Adaptive Second Moments", https://arxiv.org/abs/1905.11286
    """

    slots = ("m", "v", "largest", "seen")
    elementwise = False
    other_names = ("NvNovoGrad",)

    beta1: Value = hyperparameter(0.95, probes=(0.75, 0.5, 0.9375, 0.0), below=1)
    beta2: Value = hyperparameter(0.98, probes=(0.875, 0.5, 0.0), below=1)
    epsilon: Value = settings.epsilon(1e-8)
    weight_decay: Value = weight_decay(0.0)
    eps_root: Value = option(0.0, on=0.15625)
    grad_averaging: bool = option(False, on=True)
    amsgrad: bool = option(False, on=True)
    decoupled_decay: bool = option(False, on=True, needs="weight_decay")
    first_mean: str = variant("damped", "undamped", needs="grad_averaging")
    rate_enters: str = variant(
        "step", "velocity", shown_at={"learning_rate": InverseTimeDecay(0.5, 0.25)}
    )
    starts: str = variant("first_gradient", "while_zero", "first_step", shown_by=["none"])

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return np.zeros(shape), np.float64(0), np.float64(0), np.float64(0)

    def update(
        self, x: Value, g: Value, t: int, m: Value, v: Value, largest: Value, seen: Value
    ) -> tuple[Value, ...]:
        has_begun = {"first_gradient": seen > 0, "while_zero": v > 0, "first_step": t > 1}
        v = self._mean_square(v, self._square(g), has_begun[self.starts])
        largest = np.maximum(largest, v)
        u = g / (np.sqrt((largest if self.amsgrad else v) + self.eps_root) + self.epsilon)
        if self.decoupled_decay:
            x = x - self.learning_rate * self.weight_decay * x
        else:
            u = u + self.weight_decay * x
        if self.grad_averaging:
            is_damped = self.first_mean == "damped" or has_begun[self.starts]
            u = np.where(is_damped, (1 - self.beta1) * u, u)
        inner, outer = (1, self.learning_rate)[:: 1 if self.rate_enters == "step" else -1]
        m = self.beta1 * m + inner * u
        return x - outer * self._masked(m), m, v, largest, 0 * seen + 1

    def _square(self, g: Value) -> Value:
        return np.sum(g * g)

    def _mean_square(self, v: Value, square: Value, has_begun: Value) -> Value:
        return np.where(has_begun, self.beta2 * v + (1 - self.beta2) * square, square)
