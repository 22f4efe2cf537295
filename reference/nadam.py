"""NAdam."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import settings
from .bound import Value, scalar_like
from .fields import hyperparameter, variant
from .moments import AdamFamily

_DECAYS = {"slow": 0.004, "fast": 1.0, "none": None}


@dataclass(frozen=True)
class NAdam(AdamFamily):
    """Adam with Nesterov momentum: step along m as it will be one step on.

        μ(t) = β1 · (1 − 0.96^(ψ·t) / 2)
        p = p · μ(t)
        m̂ = μ(t+1)·m / (1 − p·μ(t+1)) + (1 − μ(t))·g / (1 − p)
        x = x − lr · m̂ / (√(v/(1 − β2^t)) + ε)

    Attributes:
        momentum_decay: ψ, in a port that takes it as an argument, as PyTorch does.
        schedule: ψ in one that does not. It is 0.004 in the paper's code and in Keras up to 2.10
            ("slow"), and 1 in later Keras ("fast"). In optax μ is always β1 ("none").
        nesterov_style: m's term is debiased for the next step ("ahead"), or like g's ("plain"),
            as in timm's NAdamW.

    Dozat, "Incorporating Nesterov Momentum into Adam",
    https://openreview.net/forum?id=OM0jvwB8jIp57ZJjtNEZ
    """

    slots = ("m", "v", "p")
    clocks = ("p",)

    learning_rate: Value = settings.learning_rate(0.002)
    momentum_decay: Value = hyperparameter(
        None, probes=(0.25, 2.0, 0.004), aliases=["schedule_decay"], optional=True
    )
    schedule: str = variant(*_DECAYS)
    nesterov_style: str = variant("ahead", "plain", is_quiet=True)

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return np.zeros(shape), np.zeros(shape), np.float64(1)

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value, p: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        now, following = self._mu(t), self._mu(t + 1)
        p = self._powers(t)[0] if self._decay is None else p * now
        next_p = p * following if self.nesterov_style == "ahead" else p
        mean = self._look_ahead(following / (1 - next_p) * m, (1 - now) / (1 - p) * g)
        root = self._denominator(v, self._corrections(t)[1])
        return x - self.learning_rate * self._masked(mean) / root, m, v, p

    @property
    def _decay(self) -> Value:
        return _DECAYS[self.schedule] if self.momentum_decay is None else self.momentum_decay

    def _mu(self, t: int) -> Value:
        if self._decay is None:
            return self.beta1
        # On plain numbers `**` calls libm, whose last bit can differ from that of NumPy's function.
        return self.beta1 * (1 - np.power(scalar_like(self.beta1, 0.96), self._decay * t) / 2)

    def _look_ahead(self, momentum: Value, gradient: Value) -> Value:
        return momentum + gradient
