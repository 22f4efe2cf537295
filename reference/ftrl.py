"""FTRL."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import hyperparameter, variant
from .penalties import l1_field, l2_field, soft_threshold


@dataclass(frozen=True)
class FTRL(rule.Rule):
    """Follow the regularized leader: Adagrad's rates, with an L1 penalty that gives exact zeros.

        σ = ((n + g²)^p − n^p) / lr
        n = n + g²
        z = z + g + 2·λs·x − σ·x
        x = −sign(z) · max(|z| − λ1, 0) / ((β + n^p)/lr + 2·λ2)

    Attributes:
        power: p. Most ports take it with a minus, as `learning_rate_power=-0.5`.
        initial_accumulator_value: Where n starts. That is 0.1 in TensorFlow, and 0 in the paper.
        l1, l2: λ1 and λ2.
        l2_shrinkage: λs, a penalty that enters z with the gradient, and stays out of n.
        beta: β, which keeps the first rates from being too high.
        l2_factor: TensorFlow and Keras have 2·λ2, as above. The paper has 1·λ2.

    McMahan and others, "Ad Click Prediction: a View from the Trenches",
    https://research.google.com/pubs/archive/41159.pdf
    """

    slots = ("z", "n")
    other_names = ("FTRLProximal",)

    # The formula divides by it, so it is never 0.
    learning_rate: Value = hyperparameter(
        0.001, probes=(0.5, 0.09375, 3.0), aliases=["alpha"], ends=(1e-10, 32.0)
    )
    power: Value = hyperparameter(
        0.5, probes=(0.5, 0.25, 0.0), aliases=["learning_rate_power", "lr_power"], optional=True
    )
    initial_accumulator_value: float = settings.initial_accumulator()
    l1: Value = l1_field()
    l2: Value = l2_field()
    l2_shrinkage: Value = hyperparameter(
        0.0,
        probes=(0.1875, 0.03125, 0.0),
        aliases=["l2_shrinkage_regularization_strength"],
        optional=True,
    )
    beta: Value = hyperparameter(0.0, probes=(0.625, 2.0, 0.0), optional=True)
    l2_factor: int = variant(2, 1)
    denominator: str = variant(
        "power", departures={"root": "the denominator has the square root of n at any power"}
    )

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return np.zeros(shape), np.full(shape, self.initial_accumulator_value)

    def update(self, x: Value, g: Value, t: int, z: Value, n: Value) -> tuple[Value, ...]:
        old, n = n, self._accumulated(n, g, x)
        z = z + self._shrunk(g, x) - self._sigma(old, n) * x
        size = np.sqrt(n) if self.denominator == "root" else n**self.power
        curvature = (self.beta + size) / self.learning_rate + self.l2_factor * self.l2
        return np.where(np.abs(z) > self.l1, -soft_threshold(z, self.l1) / curvature, 0.0), z, n

    def _accumulated(self, n: Value, g: Value, x: Value) -> Value:
        return n + g * g

    def _shrunk(self, g: Value, x: Value) -> Value:
        return g + 2 * self.l2_shrinkage * x

    def _sigma(self, old: Value, new: Value) -> Value:
        return (new**self.power - old**self.power) / self.learning_rate
