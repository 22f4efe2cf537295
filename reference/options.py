"""Options that optimizers share. Each is written once, and composes with any rule that it suits."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, Callable, ClassVar, Sequence

import numpy as np

from .adamirror import Adamirror
from .amsgrad import Maximum
from .bound import Value
from .decay import WeightDecay
from .fields import hyperparameter, hyperparameters_of, variant, with_values
from .moments import AdamFamily
from .rule import Rule, State, _shape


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
        every = [_like(other, x) for other in self._gradients] or [g]
        return super().update(x, _clipped(g, every, self.global_clipnorm), t, *slots)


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


def _clipped(g: Value, gradients: Sequence[Value], limit: Value) -> Value:
    norm = np.sqrt(functools.reduce(np.add, [np.sum(each * each) for each in gradients]))
    return g * limit / np.maximum(norm, limit)


def _like(gradient: np.ndarray, x: Value) -> Value:
    return type(x).exact(gradient, x.precision) if hasattr(x, "precision") else gradient


@dataclass(frozen=True, eq=False)
class Option:
    """`name` is the attribute that `mixin` gives a rule, and its usual name in constructors."""

    name: str
    mixin: type[Rule]
    slots: tuple[str, ...] = ()
    # Of several options with one `rivalry`, constructors take only one at a time.
    rivalry: str | None = None
    # Frameworks agree on what it means for a sparse gradient.
    takes_sparse: bool = True
    # It can go with any event of an optimizer's life, such as a missing gradient.
    suits_any_event: bool = True
    suits: Callable[[type[Rule]], bool] = lambda rule: True

    @property
    def fields(self) -> list[str]:
        inherited = self.mixin.__mro__[1]
        return [f.name for f in dataclasses.fields(self.mixin) if not hasattr(inherited, f.name)]

    @property
    def spellings(self) -> tuple[str, ...]:
        spec = hyperparameters_of(self.mixin).get(self.name)
        return (self.name, *(spec.aliases if spec else ()))

    def __str__(self) -> str:
        return self.name


def _is_adam_like(rule: type[Rule]) -> bool:
    return issubclass(rule, AdamFamily)


NESTEROV = Option("nesterov", Nesterov, suits=_is_adam_like)
_CLIPPING: dict[str, Any] = {"rivalry": "clipping", "takes_sparse": False, "suits_any_event": False}
# In the order in which they meet the gradient.
OPTIONS = (
    Option(
        "gradient_accumulation_steps",
        Accumulation,
        ("accumulated_gradient",),
        takes_sparse=False,
        suits_any_event=False,
    ),
    Option("clipvalue", ClipValue, **_CLIPPING),
    Option("clipnorm", ClipNorm, **_CLIPPING),
    Option("global_clipnorm", ClipGlobalNorm, **_CLIPPING),
    Option("maximize", Maximize),
    Option("weight_decay", WeightDecay),
    Option(
        "amsgrad",
        Maximum,
        ("largest_second_moment",),
        suits=lambda rule: _is_adam_like(rule) and not issubclass(rule, Adamirror),
    ),
    NESTEROV,
    Option("eps_root", RootEpsilon, suits=_is_adam_like),
)


def options_for(rule: type[Rule]) -> list[Option]:
    """Those that suit it, unless it has a meaning of its own for one of their names."""

    def is_free(option: Option) -> bool:
        return not any(hasattr(rule, name) for name in (option.name, *option.fields))

    return [option for option in OPTIONS if option.suits(rule) and is_free(option)]


def options_in(rule: Rule) -> tuple[Option, ...]:
    return tuple(getattr(rule, "_options", ()))


def with_options(rule: Rule, options: Sequence[Option]) -> Rule:
    """`rule` with these options switched on, at the values that the checks try."""
    plain: Any = getattr(rule, "_plain", type(rule))
    wanted = {*options_in(rule), *options}
    chosen = tuple(option for option in options_for(plain) if option in wanted)
    if chosen == options_in(rule):
        return rule
    composed = _composed(plain, chosen)
    probes = {name: spec.probes[0] for name, spec in hyperparameters_of(composed).items()}
    return with_values(composed(), **{**probes, **vars(rule)})


@functools.lru_cache(maxsize=None)
def _composed(rule: type[Rule], options: tuple[Option, ...]) -> type[Rule]:
    # Each option takes its own slots off the end, so the outermost one's come last.
    slots = (*rule.slots, *(slot for option in reversed(options) for slot in option.slots))
    mixins = [option.mixin for option in options]
    # A mixin inherits Rule's fields, and must not undo what the rule made of them.
    fields = [(f.name, f.type, _copy_of(f)) for f in dataclasses.fields(rule)]
    elementwise = all(part.elementwise for part in (rule, *mixins))

    def init(self: Rule, x: Value) -> State:
        own, zeros = rule.init(self, x), _like(np.zeros(_shape(x)), x)
        return State(own.step, {name: own.slots.get(name, zeros) for name in slots})

    namespace = {
        "init": init,
        "slots": slots,
        "elementwise": elementwise,
        "_plain": rule,
        "_options": options,
    }
    return dataclasses.make_dataclass(
        rule.__name__, fields, bases=(*mixins, rule), namespace=namespace, frozen=True
    )


def _copy_of(field: Any) -> Any:
    return dataclasses.field(
        default=field.default, default_factory=field.default_factory, metadata=field.metadata
    )
