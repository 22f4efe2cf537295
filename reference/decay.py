"""Weight decay, in each of its conventions, around any rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .bound import Value
from .fields import hyperparameter, variant, with_values
from .rule import Rule, State, _shape
from .sparse import SparseGradient

ALIASES = ("wd", "weight_decay_rate")
# The constructor arguments by which classes choose a decay that bypasses the slots.
DECOUPLING = {"decoupled_weight_decay": True, "weight_decouple": True}


def weight_decay(default: float) -> Any:
    """For a rule whose paper has the decay in its formula. A port need not offer it."""
    return hyperparameter(
        default, probes=(0.25, 0.03125, 0.0), aliases=ALIASES, optional=True, absent=0.0
    )


@dataclass(frozen=True)
class WeightDecay(Rule):
    """Shrink the weight by λ, the `weight_decay`. Put it before a rule among a class's bases.

    `decay_style` is "scaled" for x −= lr·λ·x, "unscaled" for x −= λ·x, or "l2" for g += λ·x.
    Under a sparse gradient, `decayed_rows` is "updated" for the rows that the update itself moves,
    "named" for those that the gradient names, or "all".
    """

    _decays: ClassVar[Value] = True

    weight_decay: Value = hyperparameter(0.01, probes=(0.25, 0.03125), aliases=ALIASES)
    decay_style: str = variant("scaled", "unscaled", "l2")
    decayed_weight: str = variant(
        "old", departures={"updated": "the decay is applied to the weight after its update"}
    )
    decayed_rows: str = variant("updated", "named", "all", shown_by=["sparse"], is_quiet=True)
    # RAdam can hold its weights while it warms up, and some ports hold the decay with them.
    held_weights: str = variant("decay", "stay", is_quiet=True)

    def step(self, x: Value, gradient: Value, state: State) -> tuple[Value, State]:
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
        return self._on_rows((1 - share) * x, x)

    def _on_rows(self, decayed: Value, otherwise: Value) -> Value:
        return decayed if self._decays is True else np.where(self._decays, decayed, otherwise)
