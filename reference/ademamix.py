"""AdEMAMix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .bound import Value
from .fields import hyperparameter, option
from .moments import AdamFamily


@dataclass(frozen=True)
class AdEMAMix(AdamFamily):
    """Adam with a second, very slow average of the gradients, so that old ones still count.

        m = β1·m + (1 − β1)·g
        s = β3·s + (1 − β3)·g
        v = β2·v + (1 − β2)·g²
        x = x − lr · (m/(1 − β1^t) + α·s) / (√(v/(1 − β2^t)) + ε)

    s is not debiased. Over a warm-up of T steps, α rises in a straight line from 0, and the
    half-life of s from that of m:

        α(t) = α·t/T        1/ln β3(t) = (1 − t/T)/ln β1 + (t/T)/ln β3

    Attributes:
        alpha_warmup, beta3_warmup: T for each of the two.
        warmup: T for both, in a port that has one argument for them.

    The paper's weight decay is the shared option, with `decay_style` "scaled".

    Pagliardini, Ablin and Grangier, "The AdEMAMix Optimizer: Better, Faster, Older",
    https://arxiv.org/abs/2409.03137
    """

    slots = ("m", "v", "s")

    # Above every β1 that is tried, since ports disagree on a warm-up that would have to fall.
    beta3: Value = hyperparameter(0.9999, probes=(0.953125, 0.984375), below=1)
    alpha: Value = hyperparameter(5.0, probes=(5.0, 1.5, 0.0))
    alpha_warmup: int | None = option(None, on=5, aliases=["t_alpha", "alpha_warmup_steps"])
    beta3_warmup: int | None = option(None, on=7, aliases=["t_beta3", "beta3_warmup_steps"])
    warmup: int | None = option(None, on=6, aliases=["t_alpha_beta3"])

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value, s: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        beta3 = self._beta3(t, self.beta3_warmup or self.warmup or 1)
        s = beta3 * s + (1 - beta3) * g
        c1, c2 = self._corrections(t)
        slow = self._alpha(t, self.alpha_warmup or self.warmup or 1) * self._slow(s, t)
        mixed = self._masked(self._masked(self._mean(m, t, c1), "momentum") + slow, "update")
        return x - self.learning_rate * mixed / self._denominator(v, c2), m, v, s

    def _slow(self, s: Value, t: int) -> Value:
        return s

    def _alpha(self, t: int, warmup: int) -> Value:
        return self.alpha * t / warmup if t < warmup else self.alpha

    def _beta3(self, t: int, warmup: int) -> Value:
        if t >= warmup:
            return self.beta3
        return np.exp(warmup / ((warmup - t) / np.log(self.beta1) + t / np.log(self.beta3)))
