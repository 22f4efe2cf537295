"""Adam (arXiv 1412.6980)."""

from __future__ import annotations

from dataclasses import dataclass

from .bound import Value
from .moments import AdamFamily


@dataclass(frozen=True)
class Adam(AdamFamily):
    """Step along the debiased mean gradient, over its debiased root mean square."""

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        return x - self.learning_rate * self._direction(m, v, t), m, v
