"""The values of hyperparameters that checks try, taken from what their fields declare."""

from __future__ import annotations

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any, Sequence

from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of
from optconform.reference.precision import FORMATS
from optconform.reference.settings import S, Settings

from .trial import is_16_bit


@dataclass(frozen=True)
class Setting:
    """One hyperparameter at one value. It prints as a part of a case's id."""

    field: str
    value: Any = dataclasses.field(hash=False)

    def __str__(self) -> str:
        if isinstance(self.value, bool):
            return f"{self.field}_{self.value}"
        if isinstance(self.value, list):
            return "_".join([self.field, *self.value])
        if not callable(self.value):
            return f"{self.field}_{self.value:g}"
        numbers = [f"{number:g}" for number in vars(self.value).values() if number is not None]
        return "_".join([self.field, getattr(self.value, "kind", "schedule"), *numbers])


def probe_rule(rule: type[S]) -> S:
    """Build a rule with the hyperparameters that most checks use."""
    return rule(**{name: spec.probes[0] for name, spec in hyperparameters_of(rule).items()})


def other_settings(rule: Settings) -> list[Setting]:
    """Return each hyperparameter at each of its other probes, schedules among them."""
    specs = hyperparameters_of(rule).items()
    return [Setting(name, value) for name, spec in specs for value in spec.probes[1:]]


def other_numbers(rule: Settings) -> list[Setting]:
    return [setting for setting in other_settings(rule) if not callable(setting.value)]


def schedules(rule: Settings) -> list[Setting]:
    return [setting for setting in other_settings(rule) if callable(setting.value)]


def each_other(rule: Settings) -> list[Setting]:
    """Return one other value for each hyperparameter."""
    by_field = itertools.groupby(other_numbers(rule), lambda setting: setting.field)
    return [next(settings) for _, settings in by_field]


def plain_and_scheduled(rule: Settings) -> list[Setting | None]:
    """Return no setting, then one schedule: in some rules, nothing else shows the step count."""
    return [None, *schedules(rule)[:1]]


def all_changed(rule: Settings, but: Sequence[str] = ()) -> dict[str, Any]:
    """Return another value for every hyperparameter at once.

    Without a rule, nothing says which switches and counts go together, so those stay.
    """
    return {
        x.field: x.value
        for x in each_other(rule)
        if x.field not in but and (isinstance(rule, Rule) or not is_switch(rule, x))
    }


def is_switch(rule: Settings, setting: Setting) -> bool:
    """Whether a setting is a flag, a count or a list, or gives a value to an unset argument."""
    return not isinstance(setting.value, float) or getattr(rule, setting.field) is None


def prerequisites(rule: Settings, name: str, but: Sequence[str] = ()) -> dict[str, Any]:
    """Return values for the settings that are off by default, and that this one may need.

    Those are the weight decay and the momentum, and the rest of a family such as `use_ema`,
    `ema_momentum` and `ema_overwrite_frequency`.
    """
    families = {x[len("use_") :] for x in vars(rule) if x.startswith("use_")} & set(name.split("_"))
    return {
        x.field: x.value
        for x in each_other(rule)
        if x.field not in (name, *but)
        and not getattr(rule, x.field)
        and (x.field in ("weight_decay", "momentum") or families & set(x.field.split("_")))
    }


def representable_in(dtype: str, rule: Settings, but: Sequence[str] = ()) -> dict[str, Any]:
    """Return other values for those settings that a 16-bit dtype would ruin.

    An epsilon of 1e-7 underflows in float16, and a beta of 0.999 is 1 in bfloat16.
    """
    format = FORMATS[dtype]

    def is_lost(x: Any) -> bool:
        is_small = isinstance(x, float) and 0 < x < 1 and is_16_bit(dtype)
        return is_small and (x < format.smallest_normal or 1 - x < 16 * format.unit)

    lost = [s for s in each_other(rule) if is_lost(getattr(rule, s.field))]
    return {setting.field: setting.value for setting in lost if setting.field not in but}


def default_values(rule: Settings, but: Sequence[str] = ()) -> dict[str, Any]:
    """Return the rule's usual hyperparameters, without those that its options bring."""
    stock = {name: getattr(type(rule)(), name) for name in hyperparameters_of(type(rule))}
    return {name: value for name, value in stock.items() if value is not None and name not in but}


def changeable(rule: Settings) -> list[str]:
    """Return the names of the numbers that can be changed on a running optimizer."""
    specs = hyperparameters_of(rule).items()
    return [n for n, spec in specs if isinstance(getattr(rule, n), float) and not spec.is_initial]


def long_memories(rule: Settings, closer: float = 0.99999) -> list[Setting]:
    """Return each beta that is close to 1 by default, moved closer still."""
    rates = [
        name for name, v in default_values(rule).items() if isinstance(v, float) and 0.99 <= v < 1
    ]
    return [Setting(name, closer) for name in rates]


def other_values(rule: Settings, name: str) -> list[Any]:
    """Return a hyperparameter's value in `rule`, then others that are not zero."""
    usual, spec = getattr(rule, name), hyperparameters_of(rule).get(name)
    if spec is None:
        return [usual, not usual]
    others = [value for value in spec.probes if value and value != usual and not callable(value)]
    return [usual, *(others or [usual / 2])]
