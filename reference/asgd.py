"""Averaged SGD."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .fields import hyperparameter, variant
from .schedules import InverseTimeDecay


@dataclass(frozen=True)
class ASGD(rule.Rule):
    """SGD with a falling rate, which keeps an average of the weights to evaluate with.

        η = lr / (1 + λ·lr·(t − 1))^α
        x = (1 − λ·η)·x − η·g
        a = a + (x − a) / max(1, t − 1 − t0)

    Attributes:
        lambd: λ.
        alpha: α.
        t0: The step after which a begins to average. PyTorch keeps a as `state["ax"]`.
        rate_from: PyTorch works out η at the end of the "previous" step, so that a changed
            setting acts one step late. Others use the "current" one.
        averaging: PyTorch is "late" by one step, as above. One that is "on_time" has t − t0.

    Polyak and Juditsky, "Acceleration of Stochastic Approximation by Averaging",
    https://doi.org/10.1137/0330046. The rate is from Xu, https://arxiv.org/abs/1107.2490
    """

    slots = ("a", "next_rate")
    other_names = ("AveragedSGD",)

    learning_rate: Value = settings.learning_rate(0.01)
    lambd: Value = hyperparameter(1e-4, probes=(0.25, 0.03125, 0.0), aliases=["lambda", "lam"])
    alpha: Value = hyperparameter(0.75, probes=(0.625, 1.0, 0.0))
    t0: Value = hyperparameter(1e6, probes=(3.0, 6.0), optional=True)
    rate_from: str = variant(
        "previous", "current", shown_at={"learning_rate": InverseTimeDecay(0.5, 0.25)}
    )
    averaging: str = variant("late", "on_time", shown_by=["none"])
    step_count: str = variant("per_variable", "global", shown_by=["gaps"])

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return np.zeros(shape), np.float64(0)

    def update(self, x: Value, g: Value, t: int, a: Value, next_rate: Value) -> tuple[Value, ...]:
        rate = next_rate if t > 1 and self.rate_from == "previous" else self._rate(t - 1)
        x = (1 - self.lambd * rate) * x - rate * g
        count = np.maximum(1, t - (self.averaging == "late") - self.t0)
        return x, a + (x - a) / count, self._rate(t)

    def evaluated(self, x: Value, state: rule.State) -> Value:
        return state.slots["a"]

    def _rate(self, steps: int) -> Value:
        return self.learning_rate / (1 + self.lambd * self.learning_rate * steps) ** self.alpha
