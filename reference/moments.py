"""The two moving averages that Adam and its descendants share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Sequence

import numpy as np

from . import settings
from .bound import Value, inexact
from .fields import hyperparameter, variant, with_values
from .rule import Rule, State


@dataclass(frozen=True)
class AdamFamily(Rule):
    """`epsilon_style` is "paper" for √(v/c2) + ε, and "hat" for (√v + ε) / √c2.

    `epsilon_use` and `debiasing` name departures from the papers, which a port must declare.
    """

    slots: ClassVar[tuple[str, ...]] = ("m", "v")

    beta1: Value = hyperparameter(0.9, probes=(0.75, 0.5, 0.9375, 0.0), below=1)
    beta2: Value = hyperparameter(0.999, probes=(0.875, 0.5, 0.96875), below=1)
    epsilon: Value = settings.epsilon(1e-8)
    epsilon_style: str = variant("paper", "hat")
    epsilon_use: str = variant(
        "added",
        departures={
            "under_root": "epsilon is added under the square root",
            "floor": "epsilon is a floor under the root of v, not added to it",
        },
    )
    debiasing: str = variant("both", departures={"none": "the moments are not debiased"})

    # Once a beta was changed, β^t is "current" for a power of today's, or the "product" of all.
    # With "sums", the slots hold plain decayed sums, which are divided by the sum of their weights.
    powers: str = variant("current", "product", "sums", shown_by=["changes"], is_quiet=True)
    # Some ports keep m and v "debiased", by decay rates that grow from 0 to the betas.
    stored_moments: str = variant("raw", "debiased", shown_by=["gaps", "changes"])

    _ratios: ClassVar[tuple[float, float] | None] = None
    _totals: ClassVar[tuple[float, float] | None] = None

    def step(self, x: Value, gradient: Value, state: State) -> tuple[Value, State]:
        if (self.stored_moments == "raw" and not self._totals) or gradient is None:
            return super().step(x, gradient, state)
        settings = self._at(state.step, x)
        x, state = super().step(x, gradient, settings._rescaled(state, np.multiply))
        return x, settings._rescaled(state, np.true_divide)

    def _rescaled(self, state: State, by: np.ufunc) -> State:
        """With the moments multiplied or divided by what sets them apart from the raw ones."""
        scales = (1 - self.beta1, 1 - self.beta2) if self._totals else self._corrections(state.step)
        pairs = zip(self.slots, scales) if state.step else ()
        with np.errstate(all="ignore"):
            moments = {name: inexact(by(state.slots[name], c)) for name, c in pairs}
        return State(state.step, {**state.slots, **moments})

    def in_step(self, gradients: Sequence[Value], earlier: Sequence[Any]) -> Any:
        told = super().in_step(gradients, earlier)
        if self.powers == "current":
            return told
        if self.powers == "sums":
            totals = np.zeros(2)
            for was in [*earlier, self]:
                totals = totals * (was.beta1, was.beta2) + 1
            return with_values(told, _totals=tuple(totals))
        changed = [was for was in earlier if (was.beta1, was.beta2) != (self.beta1, self.beta2)]
        ratios = [(was.beta1 / self.beta1, was.beta2 / self.beta2) for was in changed]
        return with_values(told, _ratios=tuple(np.prod([(1.0, 1.0), *ratios], axis=0)))

    def _powers(self, t: int) -> tuple[Value, Value]:
        first, second = self.beta1**t, self.beta2**t
        return (
            (first * self._ratios[0], second * self._ratios[1]) if self._ratios else (first, second)
        )

    def _moments(self, g: Value, m: Value, v: Value) -> tuple[Value, Value]:
        m = self.beta1 * m + (1 - self.beta1) * g
        v = self.beta2 * v + (1 - self.beta2) * (g * g)
        return m, v

    def _corrections(self, t: int) -> tuple[Value, Value]:
        if self.debiasing == "none":
            return 1, 1
        if self._totals:
            return (1 - self.beta1) * self._totals[0], (1 - self.beta2) * self._totals[1]
        first, second = self._powers(t)
        return 1 - first, 1 - second

    def _denominator(self, v: Value, c2: Value) -> Value:
        if self.epsilon_style == "paper":
            return self._guarded_root(v / c2)
        return self._guarded_root(v) / np.sqrt(c2)

    def _guarded_root(self, v: Value) -> Value:
        if self.epsilon_use == "under_root":
            return np.sqrt(v + self.epsilon)
        if self.epsilon_use == "floor":
            return np.maximum(np.sqrt(v), self.epsilon)
        return np.sqrt(v) + self.epsilon

    def _mean(self, m: Value, t: int, c1: Value) -> Value:
        return m / c1

    def _direction(self, m: Value, v: Value, t: int) -> Value:
        c1, c2 = self._corrections(t)
        return self._masked(self._mean(m, t, c1)) / self._denominator(v, c2)
