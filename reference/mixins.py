"""The formulas of the options that rules share, each as a class to put before a rule."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Sequence

import numpy as np

from .bound import Value, scalar_like
from .fields import (
    hyperparameter,
    variant,
    with_values,
)
from .moments import AdamFamily
from .rule import Rule, State


@dataclass(frozen=True)
class Maximize(Rule):
    """Climb: the gradient is negated, before any decay."""

    maximize: ClassVar[bool] = True

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        return super().update(x, -g if self.maximize else g, t, *slots)


@dataclass(frozen=True)
class Nesterov(AdamFamily):
    """Step along β1·m + (1 − β1)·g, the first moment as it will be one step on.

    Its first term is debiased for the next step ("ahead"), or like the second ("plain").
    """

    nesterov: ClassVar[bool] = True
    _gradient: ClassVar[Value]

    nesterov_style: str = variant("ahead", "plain")

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        return super(Nesterov, with_values(self, _gradient=g)).update(x, g, t, *slots)

    def _mean(self, m: Value, t: int, c1: Value) -> Value:
        if not self.nesterov:
            return super()._mean(m, t, c1)
        next_c1 = self._corrections(t + 1)[0] if self.nesterov_style == "ahead" else c1
        return self.beta1 * m / next_c1 + (1 - self.beta1) * self._gradient / c1


@dataclass(frozen=True)
class RootEpsilon(AdamFamily):
    """A second epsilon, under the root: √(v + ε_root) + ε."""

    eps_root: Value = hyperparameter(0.0, probes=(0.15625,))

    def _guarded_root(self, v: Value) -> Value:
        return super()._guarded_root(v + self.eps_root)


@dataclass(frozen=True)
class ClipValue(Rule):
    """Each element of the gradient is cut to ±`clipvalue`."""

    clipvalue: Value = hyperparameter(2.0**14, probes=(0.375,))

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        clipped = np.minimum(np.maximum(g, -self.clipvalue), self.clipvalue)
        return super().update(x, clipped, t, *slots)


@dataclass(frozen=True)
class ClipNorm(Rule):
    """Each variable's gradient is scaled down to a norm of at most `clipnorm`."""

    elementwise = False

    clipnorm: Value = hyperparameter(2.0**14, probes=(1.25,))

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        return super().update(x, _clipped(g, [g], self.clipnorm), t, *slots)


@dataclass(frozen=True)
class ClipGlobalNorm(Rule):
    """All gradients are scaled down together, to a joint norm of at most `global_clipnorm`."""

    _gradients: ClassVar[Sequence[Value]] = ()

    global_clipnorm: Value = hyperparameter(2.0**14, probes=(1.25,))

    def in_step(self, gradients: Sequence[Value], earlier: Sequence[Rule]) -> Any:
        return with_values(super().in_step(gradients, earlier), _gradients=gradients)

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        every = [exact_like(other, x) for other in self._gradients] or [g]
        return super().update(x, _clipped(g, every, self.global_clipnorm), t, *slots)


@dataclass(frozen=True)
class FixedLossScale(Rule):
    """The loss was multiplied by `loss_scale_factor`, so each gradient is divided by it."""

    loss_scale_factor: Value = hyperparameter(1.0, probes=(4.0,))

    def in_step(self, gradients: Sequence[Value], earlier: Sequence[Rule]) -> Any:
        return super().in_step([g / self.loss_scale_factor for g in gradients], earlier)

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        return super().update(x, g / self.loss_scale_factor, t, *slots)


@dataclass(frozen=True)
class Accumulation(Rule):
    """One update, from the mean gradient, for each `gradient_accumulation_steps` calls."""

    _given: ClassVar[Sequence[Value]]

    gradient_accumulation_steps: int = hyperparameter(1, probes=(2,))

    def in_step(self, gradients: Sequence[Value], earlier: Sequence[Any]) -> Any:
        calls = self.gradient_accumulation_steps
        pending = [was._given for was in earlier[len(earlier) - len(earlier) % calls :]]
        means = [sum(parts) / calls for parts in zip(*pending, gradients)]
        return with_values(super().in_step(means, earlier), _given=gradients)

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        (*own, total), calls = slots, self.gradient_accumulation_steps
        if t % calls:
            return (x, *own, total + g)
        return (*super().update(x, (total + g) / calls, t // calls, *own), 0 * total)


@dataclass(frozen=True)
class WeightAverage(Rule):
    """Keep a moving average of the weights, as Keras does with `use_ema`.

        a = μ·a + (1 − μ)·x, after the update

    Attributes:
        ema_momentum: μ.
        ema_overwrite_frequency: Every so many steps, x = a. With None, that is left to the end.
        first_average: Keras 3 starts a at the weights "after" the first step, and Keras 2 at
            those "before" it.
    """

    use_ema: ClassVar[bool] = True

    ema_momentum: Value = hyperparameter(0.99, probes=(0.75,))
    ema_overwrite_frequency: int | None = None
    first_average: str = variant("after", "before", shown_by=["changes"], is_quiet=True)

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        *own, average = slots
        moved, *own = super().update(x, g, t, *own)
        if t == 1:
            average = moved if self.first_average == "after" else x
        average = self.ema_momentum * average + (1 - self.ema_momentum) * moved
        is_due = self.ema_overwrite_frequency and t % self.ema_overwrite_frequency == 0
        return (average if is_due else moved, *own, average)


@dataclass(frozen=True)
class Cautious(Rule):
    """Drop each element of the update u that points against the gradient, and scale up the rest.

        φ = 1 where u·g > 0, and 0 elsewhere
        u = u·φ / max(the mean of φ, 0.001)

    Attributes:
        rescaling: That is the "mean", as in timm and the authors' present code. Their first code
            and pytorch-optimizer multiply by the "count" n / (Σφ + 1).
        masked: In Adan and AdEMAMix the paper would mask the whole "update". The libraries mask
            only its first term, the "momentum".

    Liang and others, "Cautious Optimizers: Improving Training with One Line of Code",
    https://arxiv.org/abs/2411.16085
    """

    elementwise = False
    cautious: ClassVar[bool] = True
    _compared_with: ClassVar[Value]

    rescaling: str = variant(
        "mean", "count", departures={"none": "what the cautious mask leaves is not scaled up"}
    )
    masked: str = variant("update", "momentum", is_quiet=True)

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        return super(Cautious, with_values(self, _compared_with=g)).update(x, g, t, *slots)

    def _masked(self, u: Value, part: str | None = None) -> Value:
        if not self.cautious or part not in (None, self.masked) or not np.size(u):
            return u
        mask = 1.0 * self._agrees(u * self._compared_with)
        if self.rescaling == "count":
            return u * mask * (np.size(u) / (np.sum(mask) + 1))
        least = scalar_like(u, 0.001)
        return u * mask / (np.maximum(np.mean(mask), least) if self.rescaling == "mean" else 1)

    def _agrees(self, product: Value) -> Value:
        return product > 0


@dataclass(frozen=True)
class Lookahead(Rule):
    """Every k steps, move slow weights s a part of the way to x, and go on from there.

        s = s + α·(x − s)
        x = s

    Attributes:
        sync_period: k.
        slow_step_size: α.
        slow_start: s starts at the first "weights". timm starts it at the "first_sync".
        sync_count: A wrapper has one "global" count of steps. Some classes use each variable's own
            ("per_variable").
        sync_without_gradient: When the time comes, a variable without a gradient is "skipped", or
            is "synced" too.

    Zhang and others, "Lookahead Optimizer: k steps forward, 1 step back",
    https://arxiv.org/abs/1907.08610
    """

    sync_period: int = hyperparameter(5, probes=(4, 2))
    slow_step_size: Value = hyperparameter(0.5, probes=(0.375, 0.75))
    slow_start: str = variant("weights", "first_sync", is_quiet=True)
    sync_count: str = variant("global", "per_variable", shown_by=["gaps"])
    sync_without_gradient: str = variant("skipped", "synced", shown_by=["gaps"])

    def step(self, x: Value, gradient: Value, state: State) -> tuple[Value, State]:
        # This wraps whole steps, also those without a gradient, so its slots lie beside the rule's.
        slow = state.slots.get("slow_weight", x if self.slow_start == "weights" else None)
        moved, new = super().step(x, gradient, state)
        is_counted = gradient is not None or self.sync_count == "global"
        offset = state.slots.get("count_offset", 0) + is_counted - (new.step - state.step)
        is_due = is_counted and (new.step + offset) % int(self.sync_period) == 0
        if is_due and (gradient is not None or self.sync_without_gradient == "synced"):
            share = self._at(state.step, x).slow_step_size
            slow = moved = self._synced(moved if slow is None else slow, moved, share)
        return moved, State(new.step, {**new.slots, "slow_weight": slow, "count_offset": offset})

    def _synced(self, slow: Value, fast: Value, share: Value) -> Value:
        return slow + share * (fast - slow)


def _clipped(g: Value, gradients: Sequence[Value], limit: Value) -> Value:
    norm = np.sqrt(functools.reduce(np.add, [np.sum(each * each) for each in gradients]))
    # Many ports add 1e-6 to the norm before they divide by it.
    return g * limit / np.maximum(norm + scalar_like(g, 0.0, within=1e-6), limit)


def exact_like(gradient: np.ndarray, x: Value) -> Value:
    return type(x).exact(gradient, x.precision) if hasattr(x, "precision") else gradient
