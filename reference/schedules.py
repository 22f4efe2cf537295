"""Learning rates and sign decays, as functions of the 0-based step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .bound import Value


@dataclass(frozen=True)
class InverseTimeDecay:
    """rate / (1 + decay·step), which is what the legacy argument `decay` does."""

    rate: float
    decay: float

    def __call__(self, step: Value) -> Value:
        return self.rate / (1 + self.decay * step)


@dataclass(frozen=True)
class _SignDecay:
    decay_steps: int

    def __post_init__(self) -> None:
        if not self.decay_steps > 0:
            raise ValueError(f"decay_steps must be positive, not {self.decay_steps!r}")


@dataclass(frozen=True)
class LinearDecay(_SignDecay):
    """From 1 to 0 in `decay_steps` steps."""

    kind: ClassVar[str] = "linear"

    def __call__(self, step: Value) -> Value:
        return (self.decay_steps - np.minimum(step, self.decay_steps)) / self.decay_steps


@dataclass(frozen=True)
class CosineDecay(_SignDecay):
    """`num_periods` cosine waves in `decay_steps` steps; 0 after `zero_after` of them."""

    kind: ClassVar[str] = "cosine"
    num_periods: float = 0.5
    zero_after: float | None = None

    def __call__(self, step: Value) -> Value:
        periods = self.num_periods * np.minimum(step, self.decay_steps) / self.decay_steps
        decay = (1 + np.cos(self._angle(periods))) / 2
        if self.zero_after is None:
            return decay
        return np.where(periods >= self.zero_after, 0.0, decay)

    def _angle(self, periods: Value) -> Value:
        return 2 * np.pi * periods


@dataclass(frozen=True)
class RestartDecay(CosineDecay):
    """Half a cosine wave in each period, then back to 1."""

    kind: ClassVar[str] = "restart"
    num_periods: float = 1

    def _angle(self, periods: Value) -> Value:
        return np.pi * (periods % 1)
