"""Decays for the exponent of PowerSign: functions of the 0-based step, from 1 towards 0."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

import tensorflow as tf

from ._validation import require_in_range

__all__ = ["Cosine", "Linear", "Restart"]


@dataclass(frozen=True)
class _Decay:
    decay_steps: int

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None or name != "zero_after":
                require_in_range(name, value, zero=False)

    def get_config(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**config)

    def _clipped(self, step: Any) -> Any:
        return tf.minimum(tf.cast(step, tf.float64), self.decay_steps)


@dataclass(frozen=True)
class Linear(_Decay):
    """A straight line to 0 at `decay_steps`."""

    def __call__(self, step: Any) -> Any:
        return 1 - self._clipped(step) / self.decay_steps


@dataclass(frozen=True)
class Cosine(_Decay):
    """`num_periods` cosine waves in `decay_steps` steps; 0 after `zero_after` of them."""

    num_periods: float = 0.5
    zero_after: float | None = None

    def __call__(self, step: Any) -> Any:
        periods = self.num_periods * self._clipped(step) / self.decay_steps
        decay = (1 + tf.cos(self._angle(periods))) / 2
        if self.zero_after is None:
            return decay
        return decay * tf.cast(periods < self.zero_after, tf.float64)

    def _angle(self, periods: Any) -> Any:
        return 2 * math.pi * periods


@dataclass(frozen=True)
class Restart(Cosine):
    """Half a cosine wave in each period, then back to 1."""

    num_periods: float = 1.0

    def _angle(self, periods: Any) -> Any:
        return math.pi * (periods - tf.floor(periods))
