"""The factor by which RAdam and AdaBelief make up for the variance of early steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .bound import Value
from .moments import AdamFamily


@dataclass(frozen=True)
class Rectification(AdamFamily):
    """A subclass declares the variants `threshold` and `warm_up`."""

    if TYPE_CHECKING:
        threshold: int = 5
        warm_up: str = "momentum"

    def _rectified(self, m: Value, v: Value, t: int) -> Value:
        rho_inf, rho = self._lengths(t)
        rectified = self._rectifier(rho_inf, rho) * self._direction(m, v, t)
        return np.where(rho > self.threshold, rectified, self._warming_up(m, t))

    def _moves(self, t: int) -> Value:
        return self.warm_up != "hold" or self._lengths(t)[1] > self.threshold

    def _warming_up(self, m: Value, t: int) -> Value:
        mean = self._mean(m, t, self._corrections(t)[0])
        return self._masked(mean) if self.warm_up == "momentum" else 0.0

    def _lengths(self, t: int) -> tuple[Value, Value]:
        rho_inf = 2 / (1 - self.beta2) - 1
        power = self._powers(t)[1]
        return rho_inf, rho_inf - 2 * t * power / (1 - power)

    def _rectifier(self, rho_inf: Value, rho: Value) -> Value:
        return np.sqrt((rho - 4) / (rho_inf - 4) * (rho - 2) / (rho_inf - 2) * rho_inf / rho)
