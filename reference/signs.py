"""What PowerSign and AddSign share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import rule
from .bound import Value
from .fields import hyperparameter
from .schedules import CosineDecay, LinearDecay, RestartDecay

_SIGN_DECAYS = (
    LinearDecay(12),
    CosineDecay(16),
    RestartDecay(16),
    CosineDecay(16, num_periods=1.5, zero_after=1.25),
    RestartDecay(16, num_periods=2, zero_after=1.4),
)


def beta() -> Any:
    probes = (0.75, 0.5, 0.9375, 0.0)
    return hyperparameter(0.9, probes=probes, aliases=("beta1", "momentum"), below=1)


def sign_decay() -> Any:
    probes = (None, *_SIGN_DECAYS)
    return hyperparameter(None, probes=probes, aliases=["sign_decay_fn"], optional=True)


@dataclass(frozen=True)
class SignRule(rule.Rule):
    """A subclass declares `beta` and `sign_decay`, and turns the agreement into a factor."""

    slots = ("m",)

    if TYPE_CHECKING:
        beta: Value = None
        sign_decay: Value = None

    def update(self, x: Value, g: Value, t: int, m: Value) -> tuple[Value, ...]:
        m = self.beta * m + (1 - self.beta) * g
        d = 1 if self.sign_decay is None else self.sign_decay
        return x - self.learning_rate * self._factor(d * self._agreement(g, m)) * g, m

    def _agreement(self, g: Value, m: Value) -> Value:
        return np.sign(g) * np.sign(m)

    def _factor(self, agreement: Value) -> Value:
        raise NotImplementedError
