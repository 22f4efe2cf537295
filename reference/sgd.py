"""Stochastic gradient descent."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Bounded, Value
from .fields import option, variant
from .momentum import Momentum, momentum_field
from .sparse import SparseGradient


@dataclass(frozen=True)
class SGD(Momentum):
    """Step against the gradient, or against a running sum of gradients.

        b = μ·b + (1 − τ)·g
        x = x − lr·b, or with Nesterov momentum x − lr·(g + μ·b)

    Attributes:
        momentum: μ.
        dampening: τ.
        nesterov: Look one step ahead.
        rate_enters: PyTorch and optax multiply the "step" by the rate. Keras keeps the rate in the
            "velocity", b = μ·b + lr·g. The two differ only once the rate has changed.
        first_velocity: PyTorch starts b at the "undamped" gradient, and others at the "damped" one.
        without_momentum: At μ = 0, PyTorch's step is "undamped". A "damped" one keeps τ.

    Sutskever and others, "On the importance of initialization and momentum in deep learning",
    https://proceedings.mlr.press/v28/sutskever13.html
    """

    slots = ("b",)

    learning_rate: Value = settings.learning_rate(0.01)
    momentum: Value = momentum_field("beta")
    dampening: Value = option(0.0, on=0.25, needs="momentum", rivalry="momentum")
    first_velocity: str = variant("undamped", "damped", needs="dampening")
    without_momentum: str = variant(
        "undamped", "damped", shown_at={"momentum": 0.0}, needs="dampening", is_quiet=True
    )
    # The count serves only to know a variable's first gradient.
    step_count: str = variant("per_variable", "global", shown_by=["gaps"])

    def update(self, x: Value, g: Value, t: int, b: Value) -> tuple[Value, ...]:
        is_damped = t > 1 or self.first_velocity == "damped"
        share = 1 - self.dampening if is_damped else 1
        if self.without_momentum == "undamped" and is_damped:
            share = np.where(self.momentum > 0, share, 1)
        return self._descend(x, g, b, share)

    def step(self, x: Value, gradient: Value, state: rule.State) -> tuple[Value, rule.State]:
        moved, new = super().step(x, gradient, state)
        if not (isinstance(x, Bounded) and isinstance(gradient, SparseGradient)):
            return moved, new
        # The step is linear, so a port may add each row to the weight by itself, and round each
        # time. A sparse velocity still holds the rows of all earlier steps.
        rows = np.max(gradient._counts(x.shape), initial=1) * (new.step if self.momentum else 1)
        error = moved.error + (rows - 1) * x.precision.weight.unit * abs(x.value)
        return Bounded(moved.value, error, x.precision), new
