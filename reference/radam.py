"""RAdam (arXiv 1908.03265)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .bound import Value
from .fields import variant
from .moments import AdamFamily


@dataclass(frozen=True)
class RAdam(AdamFamily):
    """Adam with its variance rectified, once ρ, the length of the average, passes `threshold`.

    Until then `warm_up` is "momentum" (step along the mean gradient) or "hold" (stay).
    """

    quiet_steps = 5

    threshold: int = variant(5, 4)
    warm_up: str = variant("momentum", "hold")

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        rho_inf, rho = self._lengths(t)
        rectified = self._rectifier(rho_inf, rho) * self._direction(m, v, t)
        direction = np.where(rho > self.threshold, rectified, self._warming_up(m, t))
        return x - self.learning_rate * direction, m, v

    def _moves(self, t: int) -> Value:
        return self.warm_up != "hold" or self._lengths(t)[1] > self.threshold

    def _warming_up(self, m: Value, t: int) -> Value:
        return self._mean(m, t, self._corrections(t)[0]) if self.warm_up == "momentum" else 0.0

    def _lengths(self, t: int) -> tuple[Value, Value]:
        rho_inf = 2 / (1 - self.beta2) - 1
        power = self._powers(t)[1]
        return rho_inf, rho_inf - 2 * t * power / (1 - power)

    def _rectifier(self, rho_inf: Value, rho: Value) -> Value:
        return np.sqrt((rho - 4) / (rho_inf - 4) * (rho - 2) / (rho_inf - 2) * rho_inf / rho)
