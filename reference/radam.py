"""RAdam."""

from __future__ import annotations

from dataclasses import dataclass

from .bound import Value
from .fields import variant
from .rectification import Rectification


@dataclass(frozen=True)
class RAdam(Rectification):
    """Adam with a built-in warm-up: steps are small while v rests on few gradients.

        ρ∞ = 2/(1 − β2) − 1
        ρ = ρ∞ − 2t·β2^t/(1 − β2^t)
        r = √((ρ − 4)(ρ − 2)·ρ∞ / ((ρ∞ − 4)(ρ∞ − 2)·ρ))
        x = x − lr · r · Adam's step, once ρ is above the threshold

    Attributes:
        threshold: The paper has 4. Its authors' code, PyTorch and optax have 5.
        warm_up: Until then, ports step along the debiased m ("momentum") or stay ("hold").

    Liu and others, "On the Variance of the Adaptive Learning Rate and Beyond",
    https://arxiv.org/abs/1908.03265
    """

    quiet_steps = 5

    threshold: int = variant(5, 4)
    warm_up: str = variant("momentum", "hold")

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        return x - self.learning_rate * self._rectified(m, v, t), m, v
