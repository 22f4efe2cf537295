"""Adan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .decay import weight_decay
from .fields import hyperparameter, option, variant


@dataclass(frozen=True)
class Adan(rule.Rule):
    """Adam with Nesterov momentum, which it estimates from the change of the gradient.

    Δ is g minus the previous gradient, and 0 at first. A hat divides by 1 − β^t.

        m = β1·m + (1 − β1)·g
        d = β2·d + (1 − β2)·Δ
        v = β3·v + (1 − β3)·(g + β2·Δ)²
        x = (x − lr · (m̂ + β2·d̂) / (√v̂ + ε)) / (1 + lr·λ)

    Attributes:
        beta1, beta2, beta3: As in the authors' code. The paper's are 1 minus these.
        weight_decay: λ.
        no_prox: x shrinks by lr·λ before the step, and is not divided after it.
        decay_style: The decay is "proximal", as above. optax has only that of `no_prox`
            ("scaled").
        epsilon_use: ε is "added" in the authors' code, and is "under_root" in the paper.
        starts: Δ is 0 for a tensor's "first_gradient", or only on the optimizer's "first_step".

    Xie and others, "Adan: Adaptive Nesterov Momentum Algorithm for Faster Optimizing Deep Models",
    https://arxiv.org/abs/2208.06677
    """

    slots = ("m", "d", "v", "previous", "seen")

    beta1: Value = hyperparameter(0.98, probes=(0.75, 0.5, 0.9375), below=1)
    beta2: Value = hyperparameter(0.92, probes=(0.625, 0.25, 0.0), below=1)
    beta3: Value = hyperparameter(0.99, probes=(0.875, 0.5, 0.96875), below=1)
    epsilon: Value = settings.epsilon(1e-8)
    weight_decay: Value = weight_decay(0.0)
    eps_root: Value = option(0.0, on=0.15625)
    no_prox: bool = option(False, on=True, aliases=["weight_decouple"], needs="weight_decay")
    decay_style: str = variant("proximal", "scaled", needs="weight_decay")
    epsilon_use: str = variant("added", "under_root", is_quiet=True)
    starts: str = variant("first_gradient", "first_step", shown_by=["none"])

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return (*[np.zeros(shape)] * 4, np.float64(0))

    def update(
        self, x: Value, g: Value, t: int, m: Value, d: Value, v: Value, previous: Value, seen: Value
    ) -> tuple[Value, ...]:
        change = self._change(g, previous, seen if self.starts == "first_gradient" else int(t > 1))
        m = self.beta1 * m + (1 - self.beta1) * g
        d = self.beta2 * d + (1 - self.beta2) * change
        v = self.beta3 * v + (1 - self.beta3) * np.square(self._ahead(g, change))
        mean = self._masked(m / (1 - self.beta1**t), "momentum")
        ahead = self._masked(self._ahead(mean, d / (1 - self.beta2**t)), "update")
        step = self.learning_rate * ahead / self._guarded_root(v / (1 - self.beta3**t))
        decay = self.learning_rate * self.weight_decay
        is_proximal = self.decay_style == "proximal" and not self.no_prox
        x = (x - step) / (1 + decay) if is_proximal else x - decay * x - step
        return x, m, d, v, g, 0 * seen + 1

    def _change(self, g: Value, previous: Value, has_begun: Value) -> Value:
        return has_begun * (g - previous)

    def _ahead(self, now: Value, change: Value) -> Value:
        return now + self.beta2 * change

    def _guarded_root(self, v: Value) -> Value:
        if self.epsilon_use == "under_root":
            return np.sqrt(v + self.eps_root + self.epsilon)
        return np.sqrt(v + self.eps_root) + self.epsilon
