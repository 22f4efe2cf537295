"""What a mistake is, and those that any rule can have."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Sequence

from .. import LAMB, AdamW, Adan, Lion, Muon, NovoGrad, ScheduleFreeAdamW
from ..bound import Value
from ..fields import with_values
from ..moments import AdamFamily
from ..options import without_options
from ..rule import Rule

MISTAKES: list[type[Mistake]] = []

if TYPE_CHECKING:
    _AnyRule = Any
else:
    _AnyRule = object


class Mistake(_AnyRule):
    of: ClassVar[Any] = AdamFamily

    def __init_subclass__(cls) -> None:
        if cls.__doc__:
            MISTAKES.append(cls)

    @staticmethod
    def shown_by(steps: Sequence[Sequence[Value]]) -> bool:
        """Whether these gradients, by step and by variable, could show it."""
        return True

    @classmethod
    def made_in(cls, rule: Rule, names: Sequence[str]) -> Rule:
        """`rule` with this mistake, for variables of these names."""
        plain = without_options(rule)
        # A mistake in the rule itself lies below its options, and one in an option above them.
        if plain is type(rule) or not issubclass(plain, cls.of):
            kind = type(cls.__name__, (cls, type(rule)), {})
        else:
            kind = type(cls.__name__, (type(rule), type(cls.__name__, (cls, plain), {})), {})
        mistaken: Rule = object.__new__(kind)
        vars(mistaken).update(vars(rule), _names=tuple(names))
        return mistaken


class NoState(Mistake):
    """the slots are not kept from one step to the next"""

    of = Rule

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        return (super().update(x, g, t, *slots)[0], *slots)


class CoupledDecay(Mistake):
    """the decay is added to the gradient, as L2, and not decoupled from the moments"""

    of = (AdamW, Lion, LAMB, Muon, Adan, NovoGrad, ScheduleFreeAdamW)

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> Value:
        rule = with_values(self, weight_decay=0.0)
        return super(CoupledDecay, rule).update(x, g + self.weight_decay * x, t, *slots)
