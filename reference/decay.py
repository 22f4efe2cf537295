"""Weight decay, in each of its conventions, around any rule."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .bound import Value
from .fields import hyperparameter, variant, with_values
from .rule import Rule, State, _shape
from .sparse import SparseGradient


@dataclass(frozen=True)
class WeightDecay(Rule):
    """Shrink the weight by λ, the `weight_decay`. Put it before a rule among a class's bases.

    `decay` is "scaled" for x −= lr·λ·x, "unscaled" for x −= λ·x, or "l2" for g += λ·x.
    `decayed_rows` is "all", or "named" for only the rows that a sparse gradient names.
    """

    _decays: ClassVar[Value] = True

    weight_decay: Value = hyperparameter(
        0.01, probes=(0.25, 0.03125), aliases=["wd", "weight_decay_rate"]
    )
    decay: str = variant("scaled", "unscaled", "l2")
    decayed_weight: str = variant(
        "old", departures={"updated": "the decay is applied to the weight after its update"}
    )
    decayed_rows: str = variant("all", "named", shown_by=["sparse"])

    def step(self, x: Value, gradient: Value, state: State) -> tuple[Value, State]:
        rule = self
        if isinstance(gradient, SparseGradient) and self.decayed_rows == "named":
            rule = with_values(self, _decays=gradient._counts(_shape(x)) > 0)
        return super(WeightDecay, rule).step(x, gradient, state)

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        if self.decay == "l2":
            return super().update(x, g + self._on_rows(self.weight_decay * x, 0.0), t, *slots)
        if self.decayed_weight == "old":
            return super().update(self._decayed(x), g, t, *slots)
        moved, *new = super().update(x, g, t, *slots)
        return (self._decayed(moved), *new)

    def _decayed(self, x: Value) -> Value:
        share = self.weight_decay
        if self.decay == "scaled":
            share = self.learning_rate * share
        return self._on_rows((1 - share) * x, x)

    def _on_rows(self, decayed: Value, otherwise: Value) -> Value:
        return decayed if self._decays is True else np.where(self._decays, decayed, otherwise)
