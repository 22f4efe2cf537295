"""How a rule declares its fields, so that the suite can vary and recognise them."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any, Mapping, Sequence, TypeVar

T = TypeVar("T")


# Stands for a hyperparameter's own default.
DEFAULT: Any = object()
LONGEST_MEMORY = 0.9999


@dataclass(frozen=True)
class Hyperparameter:
    probes: tuple[Any, ...]
    aliases: tuple[str, ...] = ()
    optional: bool = False
    below: float = math.inf
    absent: Any = DEFAULT
    is_initial: bool = False
    ends: tuple[float, ...] = ()


@dataclass(frozen=True)
class OwnOption:
    on: Any
    aliases: tuple[str, ...]
    needs: str | None
    rivalry: str | None


@dataclass(frozen=True)
class Variant:
    choices: tuple[Any, ...]
    shown_by: tuple[str, ...]
    departures: Mapping[Any, str]
    # Reports name it only if it is not the first choice.
    is_quiet: bool = False
    # The hyperparameters, with their values, at which alone it shows.
    shown_at: tuple[tuple[str, Any], ...] = ()
    needs: str | None = None

    def matters_in(self, rule: Any) -> bool:
        return self.needs is None or bool(getattr(rule, self.needs))


def hyperparameter(
    default: Any,
    *,
    probes: Sequence[Any],
    aliases: Sequence[str] = (),
    optional: bool = False,
    below: float = math.inf,
    absent: Any = DEFAULT,
    is_initial: bool = False,
    ends: Sequence[float] = (),
) -> Any:
    """Declare a setting that the user of an optimizer chooses, from 0 up to `below`.

    Most checks use the first of `probes`, and one tries the others. Choose values that every
    dtype holds exactly and that make the setting matter. `aliases` are its other names in
    constructors. A port need not offer an `optional` one, and is then held to the value `absent`,
    or else to the default. One that `is_initial` only says how the slots start.
    `ends` are the least and greatest values in real use, where the probes do not reach them. One
    that stays below 1 is a decay rate, and gets 0.9999.
    """
    ends = tuple(ends) or ((LONGEST_MEMORY,) if below == 1 else ())
    spec = Hyperparameter(tuple(probes), tuple(aliases), optional, below, absent, is_initial, ends)
    return dataclasses.field(default=default, metadata={"optconform": spec})


def option(
    off: Any,
    *,
    on: Any,
    aliases: Sequence[str] = (),
    needs: str | None = None,
    rivalry: str | None = None,
) -> Any:
    """Declare a setting that is `off` in most checks, and tried `on` where a port offers it.

    It means nothing unless the hyperparameter that it `needs` is above zero. Of several options
    with one `rivalry`, only one is on at a time.
    """
    spec = OwnOption(on, tuple(aliases), needs, rivalry)
    return dataclasses.field(default=off, metadata={"optconform": spec})


def variant(
    *choices: Any,
    shown_by: Sequence[str] = ("dense",),
    departures: Mapping[Any, str] | None = None,
    shown_at: Mapping[str, Any] | None = None,
    needs: str | None = None,
    is_quiet: bool = False,
) -> Any:
    """Declare a point on which correct ports differ. The first choice is the default.

    `shown_by` names the inputs that tell the choices apart: "dense", "sparse" or "gaps". With
    "none", no probe does, and each case passes under any of them.
    `shown_at` gives hyperparameters to identify it at, if the usual ones hide it. It is not looked
    for while the field that it `needs` is zero or off.
    `departures` are more choices, each with a sentence, that some ports make on purpose and others
    by mistake. One of those is a fault unless the port declares it.
    Reports name one that `is_quiet` only where a port has another choice than the first.
    """
    is_quiet = is_quiet or len(choices) == 1 or "gaps" in shown_by
    at = tuple((shown_at or {}).items())
    spec = Variant(choices, tuple(shown_by), departures or {}, is_quiet, at, needs)
    return dataclasses.field(default=choices[0], metadata={"optconform": spec})


def hyperparameters_of(rule: Any) -> dict[str, Hyperparameter]:
    """With each option that is on and a number, and each plain field that has a float default."""
    found = {}
    for field in dataclasses.fields(rule):
        spec, value = field.metadata.get("optconform"), getattr(rule, field.name, None)
        if isinstance(spec, Hyperparameter):
            found[field.name] = spec
        elif isinstance(spec, OwnOption) and isinstance(value, float) and value:
            found[field.name] = Hyperparameter((spec.on, spec.on / 2), spec.aliases)
        elif spec is None and isinstance(field.default, float):
            mantissa, exponent = math.frexp(field.default or 0.25)
            short = math.ldexp(math.trunc(mantissa * 8) / 8, exponent)
            found[field.name] = Hyperparameter((short, short * 0.75))
    return found


def defaults_of_variants(rule: Any) -> dict[str, Any]:
    return {name: spec.choices[0] for name, spec in variants_of(rule).items()}


def own_options_of(rule: Any) -> dict[str, OwnOption]:
    return dict(_declared(rule if isinstance(rule, type) else type(rule), OwnOption))


def variants_of(rule: Any) -> dict[str, Variant]:
    """Variants of the formula itself come first."""
    variants = _declared(rule if isinstance(rule, type) else type(rule), Variant)
    return dict(sorted(variants, key=lambda item: "dense" not in item[1].shown_by))


@functools.lru_cache(maxsize=1024)
def _declared(rule: Any, kind: Any) -> list[tuple[str, Any]]:
    specs = {field.name: field.metadata.get("optconform") for field in dataclasses.fields(rule)}
    return [(name, spec) for name, spec in specs.items() if isinstance(spec, kind)]


def with_values(rule: T, **values: Any) -> T:
    """Like `dataclasses.replace`, for values that a rule's validation would not recognise."""
    twin = object.__new__(type(rule))
    vars(twin).update(vars(rule), **values)
    return twin
