"""What an optimizer is built with. A rule adds a formula to this, and a port needs none."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, Mapping, TypeVar

from .bound import Value
from .fields import hyperparameter, with_values

S = TypeVar("S", bound="Settings")


def learning_rate(default: float) -> Any:
    """Warm-ups start and cosines end near zero, and linear probes train at 30."""
    return hyperparameter(default, probes=(0.5, 0.09375, 3.0, 0.0), ends=(1e-10, 32.0))


def epsilon(default: float, **more: Any) -> Any:
    """A guard against dividing by zero."""
    return hyperparameter(default, probes=(0.0625, 1.5, 2.0**-10), ends=(1e-30,), **more)


def initial_accumulator() -> Any:
    """Where a sum of squared gradients starts. A constructor without it starts at 0."""
    return hyperparameter(
        0.1,
        probes=(0.25, 2.0, 0.0),
        aliases=["initial_accumulator"],
        optional=True,
        absent=0.0,
        is_initial=True,
    )


@dataclass(frozen=True)
class Settings:
    """The hyperparameters that every optimizer has, and the inputs that suit it."""

    # The number of axes that a weight must have, if it does not take all.
    rank: ClassVar[int | None] = None
    # Ports may hand a matrix that is thinner than this, or far longer than wide, to another rule.
    shortest_side: ClassVar[int] = 0
    # A weight with so many axes is refused. The other two limit its elements, and each of its
    # sides.
    refused_ranks: ClassVar[tuple[int, ...]] = ()
    largest: ClassVar[float] = math.inf
    longest_side: ClassVar[float] = math.inf
    # With its usual probes, so many first steps do not yet show all of its slots.
    quiet_steps: ClassVar[int] = 0

    learning_rate: Value = learning_rate(0.001)
    lr_multiplier: Mapping[str, float] | None = hyperparameter(None, probes=(None,), optional=True)

    def __post_init__(self) -> None:
        if not isinstance(self.lr_multiplier, (Mapping, type(None))):
            raise ValueError("lr_multiplier must be a dict; pass a rule's fields by keyword")
        for field in fields(self):
            value = getattr(self, field.name)
            below = getattr(field.metadata.get("optconform"), "below", None)
            if below and isinstance(value, Real) and not 0 <= float(value) < below:
                raise ValueError(f"{field.name} must be in [0, {below}), not {value!r}")

    def for_variable(self: S, name: str) -> S:
        """With the rate scaled by the last `lr_multiplier` key that starts `name`."""
        factors = [f for key, f in (self.lr_multiplier or {}).items() if name.startswith(key)]
        if not factors:
            return self
        return with_values(with_rate_scaled(self, factors[-1]), lr_multiplier=None)


def with_rate_scaled(settings: S, factor: float) -> S:
    rate = settings.learning_rate
    scaled = (lambda step: factor * rate(step)) if callable(rate) else factor * rate
    return with_values(settings, learning_rate=scaled)
