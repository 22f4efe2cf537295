"""Schedule-free AdamW."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from . import rule, settings
from .bound import Value
from .decay import weight_decay
from .fields import hyperparameter, option, variant
from .schedules import InverseTimeDecay


@dataclass(frozen=True)
class ScheduleFreeAdamW(rule.Rule):
    """AdamW that averages its weights, and so needs no decay of the learning rate.

    z takes the steps, and x is its running average, which is what one evaluates with. The weights
    that train are y, a blend of the two. `evaluated` gives x.

        γ = lr · min(1, t/T)
        v = β2·v + (1 − β2)·g²
        z = z − γ · (g / (√(v/(1 − β2^t)) + ε) + λ·y)
        w = t^r · (the largest γ so far)^p,    c = w / (the sum of all w so far)
        x = (1 − c)·x + c·z
        y = β1·x + (1 − β1)·z

    Attributes:
        weight_decay: λ.
        warmup_steps: T.
        r, weight_lr_power: r and p.
        fixed_power: p in a port that has no argument for it. It is 0 in Keras, so that c = 1/t.
        weighted_rate: The authors' code weights by the "largest" γ, and the paper by the "current".
        warm_up: γ rises "from_one" step's share, or as in optax "from_zero", with t − 1 for t.
        debiased: The "moment" v is debiased, as above. The first releases multiplied the "rate" γ
            by √(1 − β2^t) instead.
        average: x is "derived" from y and z on each step, or is "stored". That shows only once β1
            has changed.
        decay_style: The decay is "inside" z's step. Keras shrinks y by lr·λ first ("scaled").

    Defazio and others, "The Road Less Scheduled", https://arxiv.org/abs/2405.15682
    """

    slots = ("z", "x", "v", "largest", "total")
    copies = ("z", "x")
    clocks = ("largest", "total")
    other_names = ("AdamWScheduleFree",)

    learning_rate: Value = settings.learning_rate(0.0025)
    beta1: Value = hyperparameter(0.9, probes=(0.75, 0.5, 0.9375), below=1)
    beta2: Value = hyperparameter(0.999, probes=(0.875, 0.5, 0.96875), below=1)
    epsilon: Value = settings.epsilon(1e-8)
    weight_decay: Value = weight_decay(0.0)
    r: Value = option(0.0, on=0.5)
    weight_lr_power: Value = hyperparameter(2.0, probes=(2.0, 1.0), optional=True, absent=None)
    warmup_steps: int | None = option(None, on=5, aliases=["warmup"])
    fixed_power: int = variant(
        2, 0, shown_at={"learning_rate": InverseTimeDecay(0.25, -0.0625)}, is_quiet=True
    )
    weighted_rate: str = variant(
        "largest", "current", shown_at={"learning_rate": InverseTimeDecay(0.5, 0.25)}, is_quiet=True
    )
    warm_up: str = variant("from_one", "from_zero", needs="warmup_steps")
    debiased: str = variant("moment", "rate", is_quiet=True)
    average: str = variant("derived", "stored", shown_by=["changes"], is_quiet=True)
    decay_style: str = variant("inside", "scaled", needs="weight_decay")

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        return (*[np.zeros(shape)] * 3, np.float64(0), np.float64(0))

    def update(self, y: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        z, x, v, largest, total = slots
        v = self.beta2 * v + (1 - self.beta2) * (g * g)
        u = g / (
            np.sqrt(v / (1 - self.beta2**t) if self.debiased == "moment" else v) + self.epsilon
        )
        if self.decay_style == "inside":
            u = u + self.weight_decay * self._decayed(y, z)
        else:
            y = y - self.learning_rate * self.weight_decay * y
        old_z, z = z, z - self._rate(t) * u
        x = x if self.average == "stored" else self._before(y, old_z, z)
        weight, largest = self._weight(t, largest)
        total = total + weight
        c = np.where(total > 0, weight / total, 0.0)
        x = (1 - c) * x + c * z
        return self.beta1 * x + (1 - self.beta1) * z, z, x, v, largest, total

    def evaluated(self, x: Value, state: rule.State) -> Value:
        return self._at(state.step, x)._average(x, state.slots["z"])

    def _rate(self, t: int) -> Value:
        rate = self.learning_rate
        if self.warmup_steps:
            rate = (
                rate * min(t - (self.warm_up == "from_zero"), self.warmup_steps) / self.warmup_steps
            )
        return rate if self.debiased == "moment" else rate * np.sqrt(1 - self.beta2**t)

    def _weight(self, t: int, largest: Value) -> tuple[Value, Value]:
        """This step's weight in the average, and the largest rate so far."""
        rate = self._rate(t)
        largest = np.maximum(largest, rate) if self.weighted_rate == "largest" else rate
        if self.weight_lr_power is not None:
            return t**self.r * largest**self.weight_lr_power, largest
        return t**self.r * (largest * largest if self.fixed_power else 1), largest

    def _average(self, y: Value, z: Value) -> Value:
        """Work x out from y and z."""
        return (y - (1 - self.beta1) * z) / self.beta1

    def _before(self, y: Value, old_z: Value, new_z: Value) -> Value:
        return self._average(y, old_z)

    def _decayed(self, y: Value, z: Value) -> Value:
        return y

    def fast_forwarded(self, state: rule.State, steps: int) -> rule.State:
        total = state.slots["total"] * (1 + steps / state.step)
        return rule.State(state.step + steps, {**state.slots, "total": total})
