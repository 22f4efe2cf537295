"""Which options there are, which rules they suit, and how they are switched on."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, Callable, Sequence

import numpy as np

from .adamax import Adamax
from .adamirror import Adamirror
from .adan import Adan
from .adopt import ADOPT
from .amsgrad import Maximum
from .bound import Value
from .decay import WeightDecay
from .fields import (
    OwnOption,
    hyperparameters_of,
    own_options_of,
    variants_of,
    with_values,
)
from .lion import Lion
from .mixins import (
    Accumulation,
    Cautious,
    ClipGlobalNorm,
    ClipNorm,
    ClipValue,
    FixedLossScale,
    Lookahead,
    Maximize,
    Nesterov,
    RootEpsilon,
    WeightAverage,
    exact_like,
)
from .moments import AdamFamily
from .momentum import Momentum
from .nadam import NAdam
from .novograd import NovoGrad
from .rule import Rule, State, _shape
from .settings import S, Settings


@dataclass(frozen=True)
class Option:
    """`name` is the attribute that it sets on a rule, and its usual name in constructors.

    Options are compared by value, because each rank of a sharded case gets a pickled copy.
    """

    name: str
    # None for a rule's own option, which is one of its fields, and which is then set to `on`.
    mixin: type[Rule] | None
    slots: tuple[str, ...] = ()
    # Of several options with one `rivalry`, constructors take only one at a time.
    rivalry: str | None = None
    # Frameworks agree on what it means for a sparse gradient.
    takes_sparse: bool = True
    # Frameworks agree on what it means inside a wrapper that scales the loss.
    takes_loss_scaler: bool = True
    # It can go with any event of an optimizer's life, such as a missing gradient.
    suits_any_event: bool = True
    suits: Callable[[type[Rule]], bool] = dataclasses.field(default=lambda _: True, compare=False)
    aliases: tuple[str, ...] = ()
    on: Any = None
    # The hyperparameter without which it means nothing.
    needs: str | None = None

    @property
    def fields(self) -> list[str]:
        if self.mixin is None:
            return []
        inherited = self.mixin.__mro__[1]
        return [f.name for f in dataclasses.fields(self.mixin) if not hasattr(inherited, f.name)]

    @property
    def companions(self) -> list[str]:
        """The further settings that tune it, as `ema_momentum` does."""
        return [x for x in self.fields if x != self.name and x not in variants_of(self.mixin)]

    @property
    def is_number(self) -> bool:
        """Otherwise it is a switch."""
        return self.name in self.fields if self.mixin else not isinstance(self.on, bool)

    def __str__(self) -> str:
        return self.name


def _is_adam_like(rule: type[Rule]) -> bool:
    return issubclass(rule, AdamFamily)


NESTEROV = Option(
    "nesterov", Nesterov, suits=lambda rule: _is_adam_like(rule) and not issubclass(rule, NAdam)
)
_CLIPPING: dict[str, Any] = {"rivalry": "clipping", "takes_sparse": False, "suits_any_event": False}
_WITH_MOMENTUM = (AdamFamily, Momentum, Adamax, Lion, NovoGrad, Adan, ADOPT)
CAUTIOUS = Option(
    "cautious",
    Cautious,
    takes_sparse=False,
    suits=lambda rule: issubclass(rule, _WITH_MOMENTUM) and not issubclass(rule, Adamirror),
    needs="momentum",
)
LOOKAHEAD = Option("sync_period", Lookahead, takes_sparse=False, suits_any_event=False)
# In the order in which they meet the gradient.
OPTIONS = (
    LOOKAHEAD,
    Option(
        "use_ema", WeightAverage, ("averaged_weight",), takes_sparse=False, suits_any_event=False
    ),
    Option("loss_scale_factor", FixedLossScale, takes_sparse=False, takes_loss_scaler=False),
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
    CAUTIOUS,
    NESTEROV,
    Option("eps_root", RootEpsilon, suits=_is_adam_like),
)


def options_for(rule: type[Settings]) -> list[Option]:
    """The shared ones that suit it and whose names it has no other use for, then its own."""
    if not issubclass(rule, Rule):
        return []

    def is_free(option: Option) -> bool:
        return not any(hasattr(rule, name) for name in (option.name, *option.fields))

    return [option for option in OPTIONS if option.suits(rule) and is_free(option)] + _own(rule)


def _own(rule: Settings | type[Settings]) -> list[Option]:
    return [_own_option(name, spec) for name, spec in own_options_of(rule).items()]


@functools.lru_cache(maxsize=None)
def _own_option(name: str, spec: OwnOption) -> Option:
    return Option(name, None, **vars(spec))


def options_in(rule: Settings) -> tuple[Option, ...]:
    """Those that are on."""
    own = [option for option in _own(rule) if getattr(rule, option.name)]
    return (*getattr(rule, "_options", ()), *own)


def without_options(rule: S) -> type[S]:
    plain: type[S] = getattr(rule, "_plain", type(rule))
    return plain


def with_options(rule: S, options: Sequence[Option]) -> S:
    """`rule` with these options switched on, at the values that the checks try."""
    plain: Any = without_options(rule)
    were_on = options_in(rule)
    chosen = tuple(option for option in options_for(plain) if option in {*were_on, *options})
    if chosen == were_on:
        return rule
    shared = tuple(option for option in chosen if option.mixin)
    composed: Any = _composed(plain, shared) if shared else plain
    probes = {name: spec.probes[0] for name, spec in hyperparameters_of(composed).items()}
    own = {o.name: o.on for o in chosen if not o.mixin and o not in were_on}
    switched: S = with_values(composed(), **{**probes, **vars(rule), **own})
    return switched


@functools.lru_cache(maxsize=None)
def _composed(rule: Any, options: tuple[Option, ...]) -> type[Rule]:
    # Each option takes its own slots off the end, so the outermost one's come last.
    slots = (*rule.slots, *(slot for option in reversed(options) for slot in option.slots))
    mixins = [option.mixin for option in options if option.mixin]
    # A mixin inherits Rule's fields, and must not undo what the rule made of them.
    fields = [(f.name, f.type, _copy_of(f)) for f in dataclasses.fields(rule)]
    elementwise = all(part.elementwise for part in (rule, *mixins))

    def init(self: Rule, x: Value) -> State:
        own, zeros = rule.init(self, x), exact_like(np.zeros(_shape(x)), x)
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
