"""Weight decay, in each of its conventions, around any rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .bound import Bounded, Value
from .fields import hyperparameter, variant, with_values
from .rule import Rule, State, _shape
from .schedules import InverseTimeDecay
from .sparse import SparseGradient

# The constructor arguments by which classes choose a decay that bypasses the slots.
DECOUPLING = {"decoupled_weight_decay": True, "weight_decouple": True}
_ENDS = (1e-5, 1.5)


def weight_decay(default: float) -> Any:
    """For a rule whose paper has the decay in its formula. A port need not offer it."""
    return hyperparameter(
        default, probes=(0.25, 0.03125, 0.0), optional=True, absent=0.0, ends=_ENDS
    )


@dataclass(frozen=True)
class WeightDecay(Rule):
    """Shrink the weight by λ, the `weight_decay`. Put it before a rule among a class's bases.

    `decay_style` is "scaled" for x −= lr·λ·x, "unscaled" for x −= λ·x, or "l2" for g += λ·x.
    An `unscaled_decay` is "constant", or "scheduled" for x −= λ·x times the rate over its first.
    Under a sparse gradient, `decayed_rows` is "updated" for the rows that the update itself moves,
    "named" for those that the gradient names, or "all".
    """

    # The rate that the variable started with, where that is not this rule's own at step 0.
    first_rate: ClassVar[Value] = None
    _decays: ClassVar[Value] = True

    weight_decay: Value = hyperparameter(0.01, probes=(0.25, 0.03125), ends=_ENDS)
    decay_style: str = variant("scaled", "unscaled", "l2")
    decayed_weight: str = variant(
        "old", departures={"updated": "the decay is applied to the weight after its update"}
    )
    unscaled_decay: str = variant(
        "constant",
        "scheduled",
        shown_at={"learning_rate": InverseTimeDecay(0.5, 0.25)},
        needs="weight_decay",
        is_quiet=True,
    )
    decayed_rows: str = variant("updated", "named", "all", shown_by=["sparse"], is_quiet=True)
    # RAdam can hold its weights while it warms up, and some ports hold the decay with them.
    held_weights: str = variant("decay", "stay", is_quiet=True)

    def step(self, x: Value, gradient: Value, state: State) -> tuple[Value, State]:
        if self.unscaled_decay == "scheduled" and self.first_rate is None:
            rate = self.learning_rate
            first = float(rate(0) if callable(rate) else rate)
            return WeightDecay.step(with_values(self, first_rate=first), x, gradient, state)
        if not isinstance(gradient, SparseGradient) or self.decayed_rows == "updated":
            return super().step(x, gradient, state)
        named = gradient._counts(_shape(x)) > 0
        if self.decayed_rows == "named":
            return super(WeightDecay, with_values(self, _decays=named)).step(x, gradient, state)
        moved, new = super().step(x, gradient, state)
        if self.sparse != "dense" and self.decay_style != "l2":
            moved = np.where(named, moved, self._at(state.step, x)._decayed(x))
        return moved, new

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        moved, *new = self._with_decay(x, g, t, *slots)
        return (np.where(self._moves(t), moved, x) if self.held_weights == "stay" else moved, *new)

    def _with_decay(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        if self.decay_style == "l2":
            return super().update(x, g + self._on_rows(self.weight_decay * x, 0.0), t, *slots)
        if self.decayed_weight == "old":
            return super().update(self._decayed(x), g, t, *slots)
        moved, *new = super().update(x, g, t, *slots)
        return (self._decayed(moved), *new)

    def _decayed(self, x: Value) -> Value:
        share = self.weight_decay
        if self.decay_style == "scaled":
            share = self.learning_rate * share
        elif self.unscaled_decay == "scheduled":
            share = np.where(self.first_rate > 0, self.learning_rate / self.first_rate, 1) * share
        decayed = (1 - share) * x
        if isinstance(decayed, Bounded):
            # In x − share·x, the product can be larger than the result, and can even overflow.
            product = decayed.precision.elements.error(x.value - decayed.value)
            decayed = Bounded(decayed.value, decayed.error + product, decayed.precision)
        return self._on_rows(decayed, x)

    def _on_rows(self, decayed: Value, otherwise: Value) -> Value:
        return decayed if self._decays is True else np.where(self._decays, decayed, otherwise)
