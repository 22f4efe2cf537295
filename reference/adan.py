"""Adan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .decay import weight_decay
from .fields import hyperparameter, option, variant, with_values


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
        stored_moments: The slots are "raw", or hold the averages "debiased", as in optimi. That
            shows only after a missing gradient or a changed beta.
        starts: Δ is 0 for a tensor's "first_gradient", or only on the optimizer's "first_step".

    Xie and others, "Adan: Adaptive Nesterov Momentum Algorithm for Faster Optimizing Deep Models",
    https://arxiv.org/abs/2208.06677
    """

    slots = ("m", "d", "v", "previous", "seen")

    beta1: Value = hyperparameter(0.98, probes=(0.75, 0.5, 0.9375), below=1)
    beta2: Value = hyperparameter(0.92, probes=(0.625, 0.25), below=1)
    beta3: Value = hyperparameter(0.99, probes=(0.875, 0.5, 0.96875), below=1)
    epsilon: Value = settings.epsilon(1e-8)
    weight_decay: Value = weight_decay(0.0)
    eps_root: Value = option(0.0, on=0.15625)
    no_prox: bool = option(False, on=True, aliases=["weight_decouple"], needs="weight_decay")
    decay_style: str = variant("proximal", "scaled", needs="weight_decay")
    epsilon_use: str = variant("added", "under_root", is_quiet=True)
    betas: str = variant(
        "code", departures={"paper": "each beta is the share of the new value, as in the paper"}
    )
    stored_moments: str = variant("raw", "debiased", shown_by=["gaps", "changes"])
    starts: str = variant("first_gradient", "first_step", shown_by=["none"])

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return (*[np.zeros(shape)] * 4, np.float64(0))

    def update(
        self, x: Value, g: Value, t: int, m: Value, d: Value, v: Value, previous: Value, seen: Value
    ) -> tuple[Value, ...]:
        if self.betas == "paper":
            kept = {name: 1 - getattr(self, name) for name in ("beta1", "beta2", "beta3")}
            return Adan.update(
                with_values(self, betas="code", **kept), x, g, t, m, d, v, previous, seen
            )
        change = self._change(g, previous, seen if self.starts == "first_gradient" else int(t > 1))
        m, mean = self._average(m, g, self.beta1, t)
        d, mean_change = self._average(d, change, self.beta2, t)
        v, mean_square = self._average(v, np.square(self._ahead(g, change)), self.beta3, t)
        ahead = self._masked(self._ahead(self._masked(mean, "momentum"), mean_change), "update")
        step = self.learning_rate * ahead / self._guarded_root(mean_square)
        decay = self.learning_rate * self.weight_decay
        is_proximal = self.decay_style == "proximal" and not self.no_prox
        x = (x - step) / (1 + decay) if is_proximal else x - decay * x - step
        return x, m, d, v, g, 0 * seen + 1

    def _average(self, slot: Value, new: Value, beta: Value, t: int) -> tuple[Value, Value]:
        """The slot after this step, and the debiased average."""
        raw = slot if self.stored_moments == "raw" or t == 1 else slot * (1 - beta ** (t - 1))
        raw = beta * raw + (1 - beta) * new
        debiased = raw / (1 - beta**t)
        return raw if self.stored_moments == "raw" else debiased, debiased

    def _change(self, g: Value, previous: Value, has_begun: Value) -> Value:
        return has_begun * (g - previous)

    def _ahead(self, now: Value, change: Value) -> Value:
        return now + self.beta2 * change

    def _guarded_root(self, v: Value) -> Value:
        if self.epsilon_use == "under_root":
            return np.sqrt(v + self.eps_root + self.epsilon)
        return np.sqrt(v + self.eps_root) + self.epsilon
