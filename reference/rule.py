"""What all rules share: state, schedules and sparse semantics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Mapping, Sequence, TypeVar

import numpy as np

from .bound import Bounded, Value, scalar_like
from .fields import variant, variants_of, with_values
from .settings import Settings
from .sparse import SparseGradient

R = TypeVar("R", bound="Rule")


@dataclass(frozen=True)
class State:
    """How many steps a variable has taken, and its slots by name."""

    step: int
    slots: Mapping[str, Value]


@dataclass(frozen=True)
class Rule(Settings):
    """An update rule. A subclass adds fields, `slots` and `update`.

    Pass fields by keyword. Any hyperparameter may be a function of the 0-based step.
    """

    slots: ClassVar[tuple[str, ...]] = ()
    # Those of the slots that are single numbers, and change on each step whatever the gradient is.
    clocks: ClassVar[tuple[str, ...]] = ()
    # Those that start as a copy of the weights. Such a rule need not notice weights that are set
    # from outside, so no check does that.
    copies: ClassVar[tuple[str, ...]] = ()
    # False if one element's update reads others, or if a slot has not the weight's shape.
    elementwise: ClassVar[bool] = True
    # What else its classes are called.
    other_names: ClassVar[tuple[str, ...]] = ()
    # Constructor arguments that select this rule, in a class that offers several.
    switches: ClassVar[Mapping[str, Any]] = {}
    # Options that turn it into another rule, so that a port must not have them on by default.
    foreign_options: ClassVar[tuple[str, ...]] = ()

    sparse: str = variant("dense", "lazy", "hybrid", shown_by=["sparse"])
    step_count: str = variant("global", "per_variable", shown_by=["gaps"])

    def __post_init__(self) -> None:
        for name, spec in variants_of(self).items():
            allowed = (*spec.choices, *spec.departures)
            if getattr(self, name) not in allowed:
                raise ValueError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}")
        super().__post_init__()

    def update(self, x: Value, g: Value, t: int, *args: Any, **kwargs: Any) -> tuple[Value, ...]:
        """The formulas: from weight, gradient, 1-based step and slots, to weight and slots."""
        raise NotImplementedError(f"{type(self).__name__} defines no update")

    def initial_slots(self, shape: tuple[int, ...]) -> tuple[Value, ...]:
        """The slots before the first step, for a weight of this shape."""
        return tuple(np.zeros(shape) for _ in self.slots)

    def init(self, x: Value) -> State:
        """The state before the first step."""
        slots = dict(zip(self.slots, self.initial_slots(_shape(x))))
        if isinstance(x, Bounded):
            for name, slot in slots.items():
                held = Bounded.scalar if name in self.clocks else Bounded.stored
                slots[name] = held(slot, x.precision)
        return State(0, {**slots, **dict.fromkeys(self.copies, x)})

    def step(self, x: Value, gradient: Value, state: State) -> tuple[Value, State]:
        """One update in float64, from a dense gradient, a `SparseGradient`, or None."""
        if gradient is None:
            return x, self._sitting_out(x, state) if self.step_count == "global" else state
        if not isinstance(x, Bounded):
            x = np.asarray(x, dtype=np.float64)
        if self.rank not in (None, len(_shape(x))):
            raise ValueError(f"{type(self).__name__} needs {self.rank} axes, not {_shape(x)}")
        old = [state.slots[name] for name in self.slots]
        if isinstance(x, Bounded) and x.precision.slots:
            # Once for storing it, and once for a product that is taken in its format.
            formats = map(x.precision.slots.get, self.slots)
            old = [slot.rounded(format).rounded(format) for slot, format in zip(old, formats)]
        # np.where evaluates the side that it discards, too.
        with np.errstate(all="ignore"):
            settings = self._at(state.step, x)
            moved, *new = settings.update(x, _dense(gradient, x), state.step + 1, *old)
            if isinstance(gradient, SparseGradient) and self.sparse != "dense":
                named = gradient._counts(_shape(x)) > 0
                moved = np.where(named, moved, x)
                if self.sparse == "lazy":
                    new = [
                        np.where(named, now, was) if _shape(now) == _shape(x) else now
                        for now, was in zip(new, old)
                    ]
        if len(new) != len(old):
            raise TypeError(f"update must return the weight, then the slots {self.slots}")
        return moved, State(state.step + 1, dict(zip(self.slots, new)))

    def evaluated(self, x: Value, state: State) -> Value:
        """The weights to evaluate a model with. In most rules, they are those that train."""
        return x

    def in_step(self: R, gradients: Sequence[Value], earlier: Sequence[Rule]) -> R:
        """This rule, told of all variables' gradients and of its own settings on earlier steps."""
        return self

    def _sitting_out(self, x: Value, state: State) -> State:
        """Time passes for a variable without a gradient."""
        ticked = self.step(x, np.zeros(_shape(x)), state)[1].slots if self.clocks else {}
        return State(state.step + 1, {**state.slots, **{n: ticked[n] for n in self.clocks}})

    def fast_forwarded(self, state: State, steps: int) -> State:
        """The state after very many more steps with zero gradients, when powers have run out."""
        return State(
            state.step + steps, {**state.slots, **{n: 0 * state.slots[n] for n in self.clocks}}
        )

    def _masked(self, u: Value, part: str | None = None) -> Value:
        """Mark the direction that a cautious update masks, or one `part` that it may mask."""
        return u

    def narrowest_dtype(self) -> str | None:
        """A dtype in which the rule lets a port compute, whatever its weights are."""
        return None

    def _moves(self, t: int) -> Value:
        """Whether step `t` changes the weights at all."""
        return True

    def _at(self: R, step: int, x: Value) -> R:
        """This rule with schedules evaluated, and its numbers bounded if `x` is."""

        def lift(number: Value) -> Value:
            return number if isinstance(number, Bounded) else scalar_like(x, number)

        values = {}
        for name, value in vars(self).items():
            if callable(value):
                values[name] = lift(value(lift(step)))
            elif isinstance(value, float):
                values[name] = lift(value)
        return with_values(self, **values)


def _shape(x: Value) -> tuple[int, ...]:
    return np.shape(x.value if isinstance(x, Bounded) else x)


def _dense(gradient: Value, x: Value) -> Value:
    """The gradient as the same kind of value as `x`."""
    if isinstance(gradient, SparseGradient):
        if isinstance(x, Bounded):
            return gradient._to_bounded(_shape(x), x.precision).rounded(x.precision.gradients)
        return gradient.to_dense(_shape(x))
    gradient = np.asarray(gradient, dtype=np.float64)
    if gradient.shape != _shape(x):
        raise ValueError(f"a gradient of shape {gradient.shape} does not fit {_shape(x)}")
    if isinstance(x, Bounded):
        return Bounded.exact(gradient, x.precision).rounded(x.precision.gradients)
    return gradient
