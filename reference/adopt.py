"""ADOPT."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import hyperparameter, option, variant


@dataclass(frozen=True)
class ADOPT(rule.Rule):
    """Adam that divides by the second moment from before the gradient, and converges for any β2.

    The first step only sets v = g². After it:

        u = g / max(√v, ε), cut to ±(t − 1)^c
        m = β1·m + (1 − β1)·u
        x = x − lr·m
        v = β2·v + (1 − β2)·g²

    Attributes:
        clip_exp: c, in a port that takes it as a number, as timm does.
        clipping: c in one that does not. With None nothing is cut, as in the paper's first form.
        clip_count: The limit counts the "updates", t − 1. pytorch-optimizer counts all "steps", t.
        nesterov: Step along β1·m + (1 − β1)·u.

    Taniguchi and others, "ADOPT: Modified Adam Can Converge with Any β2 with the Optimal Rate",
    https://arxiv.org/abs/2411.02853
    """

    slots = ("m", "v")
    quiet_steps = 1

    beta1: Value = hyperparameter(0.9, probes=(0.75, 0.5, 0.9375, 0.0), below=1)
    beta2: Value = hyperparameter(0.9999, probes=(0.875, 0.5, 0.96875), below=1)
    epsilon: Value = settings.epsilon(1e-6)
    clip_exp: Value = hyperparameter(None, probes=(0.375, 0.125), optional=True)
    nesterov: bool = option(False, on=True)
    clipping: float | None = variant(0.25, None, is_quiet=True)
    clip_count: str = variant("updates", "steps", is_quiet=True)

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        if t == 1:
            return x, m, self._first_square(g)
        new = self.beta2 * v + (1 - self.beta2) * (g * g)
        u = self._clipped(g / self._guarded_root(v, new), t)
        m = self.beta1 * m + (1 - self.beta1) * u
        ahead = self.beta1 * m + (1 - self.beta1) * u if self.nesterov else m
        return x - self.learning_rate * self._masked(ahead), m, new

    def _first_square(self, g: Value) -> Value:
        return g * g

    def _guarded_root(self, old: Value, new: Value) -> Value:
        return np.maximum(np.sqrt(old), self.epsilon)

    def _clipped(self, u: Value, t: int) -> Value:
        exponent = self.clipping if self.clip_exp is None else self.clip_exp
        if exponent is None:
            return u
        limit = (t - (self.clip_count == "updates")) ** exponent
        return np.minimum(np.maximum(u, -limit), limit)

    def _moves(self, t: int) -> Value:
        return t > 1
