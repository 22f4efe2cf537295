"""Rprop."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule
from .bound import Value
from .fields import hyperparameter, variant


@dataclass(frozen=True)
class Rprop(rule.Rule):
    """Give each element a step size that grows while its gradient keeps its sign.

    It is meant for full batches. p is the previous gradient, and s starts at lr.

        if g·p > 0:  s = s·η2
        if g·p < 0:  s = s·η1, and g = 0
        s = s, cut to the range from `step_size1` to `step_size2`
        x = x − sign(g)·s
        p = g

    Attributes:
        learning_rate: Only the first step reads it.
        eta1, eta2: The factors by which s shrinks and grows.
        step_size1, step_size2: The least and the greatest s.
        on_flip: Where the sign flips, PyTorch and optax "skip" the step (iRprop−). The first paper
            would "revert" the previous step (Rprop+), and the plainest form takes a "step"
            (Rprop−).
        limits: PyTorch cuts s "always", and optax only "on_change". The papers are "one_sided":
            each limit holds only when s moves towards it. This shows if lr lies outside them.

    Riedmiller and Braun, "A Direct Adaptive Method for Faster Backpropagation Learning: The RPROP
    Algorithm", https://doi.org/10.1109/ICNN.1993.298623. The forms are named as by Igel and Hüsken,
    https://doi.org/10.1016/S0925-2312(01)00700-7
    """

    slots = ("p", "s")

    learning_rate: Value = hyperparameter(
        0.01, probes=(0.5, 0.09375, 3.0), ends=(1e-10, 32.0), is_initial=True
    )
    eta1: Value = hyperparameter(0.5, probes=(0.625, 0.25), aliases=["eta_minus"], below=1)
    eta2: Value = hyperparameter(1.2, probes=(1.5, 1.125), aliases=["eta_plus"])
    step_size1: Value = hyperparameter(
        1e-6,
        probes=(0.25, 0.03125),
        aliases=["min_step_size", "step_size_min", "min_step", "delta_min"],
    )
    step_size2: Value = hyperparameter(
        50.0,
        probes=(0.875, 1.25),
        aliases=["max_step_size", "step_size_max", "max_step", "delta_max"],
    )
    on_flip: str = variant("skip", "revert", "step")
    limits: str = variant("always", "on_change", "one_sided", shown_at={"learning_rate": 3.0})
    # The count serves only to know a variable's first gradient.
    step_count: str = variant("per_variable", shown_by=["gaps"])

    def update(self, x: Value, g: Value, t: int, p: Value, s: Value) -> tuple[Value, ...]:
        old = self.learning_rate + s if t == 1 else s
        keeps, flips = g * p > 0, g * p < 0
        s = self._limited(old, keeps, flips)
        g = g if self.on_flip == "step" else np.where(flips, 0.0, g)
        back = np.where(flips, np.sign(p) * old, 0.0) if self.on_flip == "revert" else 0
        return x - np.sign(g) * s + back, g, s

    def _limited(self, s: Value, keeps: Value, flips: Value) -> Value:
        least, most = self.step_size1, self.step_size2
        grown, shrunk = np.minimum(s * self.eta2, most), np.maximum(s * self.eta1, least)
        if self.limits != "one_sided":
            grown, shrunk = np.maximum(grown, least), np.minimum(shrunk, most)
        s = np.minimum(np.maximum(s, least), most) if self.limits == "always" else s
        return np.where(keeps, grown, np.where(flips, shrunk, s))
