"""AdamW (arXiv 1711.05101)."""

from __future__ import annotations

from dataclasses import dataclass

from .bound import Value
from .fields import hyperparameter
from .moments import AdamFamily


@dataclass(frozen=True)
class AdamW(AdamFamily):
    """Adam with a weight decay that bypasses the moments, and is scaled by the rate."""

    weight_decay: Value = hyperparameter(0.01, probes=(0.25, 0.03125), aliases=["wd"])

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        decayed = (1 - self.learning_rate * self.weight_decay) * x
        return decayed - self.learning_rate * self._direction(m, v, t), m, v
