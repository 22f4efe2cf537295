"""The momentum that SGD and RMSprop share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import rule
from .bound import Value
from .fields import hyperparameter, option, variant
from .schedules import InverseTimeDecay


def momentum_field(*aliases: str) -> Any:
    probes = (0.75, 0.5, 0.9375, 0.0)
    return hyperparameter(0.0, probes=probes, aliases=["mu", *aliases], optional=True, below=1)


@dataclass(frozen=True)
class Momentum(rule.Rule):
    """Step along b, a running sum of what the rule would otherwise step along."""

    momentum: Value = momentum_field()
    nesterov: bool = option(
        False, on=True, aliases=["use_nesterov"], needs="momentum", rivalry="momentum"
    )
    rate_enters: str = variant(
        "step",
        "velocity",
        shown_at={"learning_rate": InverseTimeDecay(0.5, 0.25)},
        needs="momentum",
    )

    def _descend(self, x: Value, u: Value, b: Value, share: Value = 1) -> tuple[Value, Value]:
        """The new weight and the new b, of which `u` makes up this `share`."""
        in_velocity = self.rate_enters == "velocity"
        u = self.learning_rate * u if in_velocity else u
        b = self.momentum * b + share * u
        step = self._masked(self._ahead(u, b) if self.nesterov else b)
        return x - (step if in_velocity else self.learning_rate * step), b

    def _ahead(self, u: Value, b: Value) -> Value:
        return u + self.momentum * b
