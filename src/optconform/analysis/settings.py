"""Hyperparameter values for checks to try, taken from what their fields declare."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Sequence

from optconform.reference import Rule
from optconform.reference.fields import LONGEST_MEMORY, hyperparameters_of
from optconform.reference.precision import FORMATS
from optconform.reference.settings import Settings


@dataclass(frozen=True)
class Setting:
    field: str
    value: Any

    def __str__(self) -> str:
        if isinstance(self.value, bool):
            return f"{self.field}_{self.value}"
        if not callable(self.value):
            return f"{self.field}_{self.value:g}"
        numbers = [f"{number:g}" for number in vars(self.value).values() if number is not None]
        return "_".join([self.field, getattr(self.value, "kind", "schedule"), *numbers])


def _other_probes(rule: Settings) -> list[Setting]:
    specs = hyperparameters_of(rule).items()
    return [Setting(name, value) for name, spec in specs for value in spec.probes[1:]]


def other_numbers(rule: Settings) -> list[Setting]:
    return [setting for setting in _other_probes(rule) if not callable(setting.value)]


def ends(rule: Settings) -> list[Setting]:
    """The least and greatest values that real recipes use."""
    specs = hyperparameters_of(rule).items()
    return [Setting(name, value) for name, spec in specs for value in spec.ends]


def smallest_slots(rule: Settings, but: Sequence[str] = ()) -> dict[str, Any]:
    """A slot that starts above zero would drown a tiny epsilon."""
    specs = hyperparameters_of(rule).items()
    return {name: min(spec.probes) for name, spec in specs if spec.is_initial and name not in but}


def all_changed(rule: Settings, but: Sequence[str] = ()) -> dict[str, Any]:
    """Without a rule, nothing says which switches and counts go together, so they stay."""
    others = [
        s for s in other_numbers(rule) if isinstance(rule, Rule) or isinstance(s.value, float)
    ]
    return {s.field: s.value for s in reversed(others) if s.field not in but}


def held_by(dtype: str, rule: Settings, but: Sequence[str] = ()) -> dict[str, Any]:
    """Other values for those settings that a 16-bit dtype would ruin, as a rule's probes are.

    An epsilon of 1e-7 underflows in float16, and a decay rate of 0.999 is 1 in bfloat16.
    """
    format = FORMATS[dtype]

    def is_lost(x: Any) -> bool:
        is_small = isinstance(x, float) and 0 < x < 1
        return is_small and (x < format.smallest_normal or 1 - x < 16 * format.unit)

    others = {s.field: s.value for s in each_other(rule) if s.field not in but}
    is_narrow = dtype.endswith("16")
    return {name: x for name, x in others.items() if is_narrow and is_lost(getattr(rule, name))}


def plain_and_each_other(rule: Settings) -> list[Setting | None]:
    return [None, *each_other(rule)]


def plain_and_each_switch(rule: Settings) -> list[Setting | None]:
    return [None, *(setting for setting in each_other(rule) if isinstance(setting.value, bool))]


def each_in_a_group(rule: Settings) -> list[Setting]:
    return [setting for setting in each_other(rule) if setting.field in changeable(rule)]


def each_other(rule: Settings) -> list[Setting]:
    """One other value for each hyperparameter."""
    return list({setting.field: setting for setting in reversed(other_numbers(rule))}.values())[
        ::-1
    ]


def schedules(rule: Settings) -> list[Setting]:
    return [setting for setting in _other_probes(rule) if callable(setting.value)]


def plain_and_scheduled(rule: Settings) -> list[Setting | None]:
    """No setting, then one schedule: in some rules, nothing else shows the step count."""
    return [None, *schedules(rule)[:1]]


def to_be_saved(rule: Settings) -> list[Setting | None]:
    """A rule's probes differ from every default at once. Without one, they take turns."""
    return plain_and_scheduled(rule) if isinstance(rule, Rule) else plain_and_each_other(rule)


def defaults(rule: Settings, but: Sequence[str] = ()) -> dict[str, Any]:
    """Without the options that are on, and the hyperparameters that have no usual value."""
    stock = {name: getattr(type(rule)(), name) for name in hyperparameters_of(type(rule))}
    return {name: value for name, value in stock.items() if value is not None and name not in but}


def changeable(rule: Settings) -> list[str]:
    """The numbers that mean something when they are changed on a running optimizer."""
    specs = hyperparameters_of(rule).items()
    return [n for n, spec in specs if isinstance(getattr(rule, n), float) and not spec.is_initial]


def switched_off(rule: Settings) -> list[Setting]:
    """Where a hyperparameter is optional, ports tend to have other code for its being zero."""
    specs = hyperparameters_of(rule)
    zeros = [setting for setting in other_numbers(rule) if setting.value == 0]
    return [s for s in zeros if specs[s.field].optional and not specs[s.field].is_initial]


def long_memories(rule: Settings, closer: float = 0.99999) -> list[Setting]:
    """Each decay rate that is close to 1 by default, closer still."""
    rates = [name for name, v in defaults(rule).items() if isinstance(v, float) and 0.99 <= v < 1]
    return [Setting(name, closer) for name in rates]


def longest_in_a_warm_up(rule: Settings) -> list[Setting]:
    """The early steps of such a rule have too wide a bound at that setting."""
    return long_memories(rule, LONGEST_MEMORY) if rule.quiet_steps else []
