"""Adamirror, or optimistic Adam."""

from __future__ import annotations

from dataclasses import dataclass

from .bound import Value
from .fields import variant
from .moments import AdamFamily


@dataclass(frozen=True)
class Adamirror(AdamFamily):
    """Take Adam's step twice, and take back the one before. It damps the cycles of GAN training.

        u = m/(1 − β1^t) / (√(v/(1 − β2^t)) + ε)
        x = x − lr · (2·u − u′), where u′ is the previous u

    Attributes:
        previous: u′ is the last u as it was ("own"), or comes from the last moments debiased for
            this step ("rescaled").
        first_step: It takes back nothing ("zero"), or its own u ("repeat").
        after_gap: A port keeps its last u ("stored") or works it out from the last moments
            ("derived"). The two differ only for a row or variable that sat out a step.

    Daskalakis and others, "Training GANs with Optimism", https://arxiv.org/abs/1711.00141
    """

    slots = ("m", "v", "u")
    foreign_options = ("nesterov",)

    previous: str = variant("own", "rescaled")
    first_step: str = variant("zero", "repeat")
    after_gap: str = variant("stored", "derived", shown_by=["sparse", "gaps"])

    def update(
        self, x: Value, g: Value, t: int, m: Value, v: Value, last: Value
    ) -> tuple[Value, ...]:
        new_m, new_v = self._moments(g, m, v)
        u = self._direction(new_m, new_v, t)
        if t == 1:
            last = u if self.first_step == "repeat" else 0.0
        elif self.previous == "rescaled":
            last = self._direction(m, v, t)
        elif self.after_gap == "derived":
            last = self._direction(m, v, t - 1)
        return self._mirror(x, u, last), new_m, new_v, u

    def _mirror(self, x: Value, u: Value, last: Value) -> Value:
        return x - 2 * self.learning_rate * u + self.learning_rate * last
