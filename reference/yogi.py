"""Yogi."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import settings
from .bound import Value
from .fields import hyperparameter, variant
from .moments import AdamFamily


@dataclass(frozen=True)
class Yogi(AdamFamily):
    """Adam whose second moment moves by a share of g², so that rates cannot shoot up.

        m = β1·m + (1 − β1)·g
        v = v − (1 − β2) · sign(v − g²) · g²
        x = x − lr · m/(1 − β1^t) / (√(v/(1 − β2^t)) + ε)

    Attributes:
        initial_accumulator_value: Where v starts.
        start: The same, in a port that has no argument for it, as optax's has none.
        first_mean: m starts at "zero". In torch-optimizer and pytorch-optimizer it starts "like_v".
        debiasing: The libraries debias "both" moments. The paper's algorithm has "none".

    Zaheer and others, "Adaptive Methods for Nonconvex Optimization",
    https://papers.nips.cc/paper/8186-adaptive-methods-for-nonconvex-optimization
    """

    learning_rate: Value = settings.learning_rate(0.01)
    epsilon: Value = settings.epsilon(1e-3)
    initial_accumulator_value: float | None = hyperparameter(
        1e-6,
        probes=(0.25, 2.0, 0.0),
        aliases=["initial_accumulator"],
        optional=True,
        absent=None,
        is_initial=True,
    )
    start: float = variant(1e-6, 0.0, is_quiet=True)
    first_mean: str = variant("zero", "like_v")
    debiasing: str = variant("both", "none", is_quiet=True)

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        given = self.initial_accumulator_value
        v = np.full(shape, self.start if given is None else given)
        return v * (self.first_mean == "like_v"), v

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        return x - self.learning_rate * self._direction(m, v, t), m, v

    def _moments(self, g: Value, m: Value, v: Value) -> tuple[Value, Value]:
        return self.beta1 * m + (1 - self.beta1) * g, v - (1 - self.beta2) * self._change(v, g * g)

    def _change(self, v: Value, square: Value) -> Value:
        return np.sign(v - square) * square
