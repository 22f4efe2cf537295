"""How a rule declares its fields, so that the suite can vary and recognise them."""

from __future__ import annotations

import copy
import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Mapping, Sequence, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Hyperparameter:
    probes: tuple[Any, ...]
    aliases: tuple[str, ...] = ()
    optional: bool = False
    below: float = math.inf


@dataclass(frozen=True)
class Variant:
    choices: tuple[Any, ...]
    shown_by: tuple[str, ...]
    departures: Mapping[Any, str]
    # Reports name it only if it is not the first choice.
    is_quiet: bool = False


def hyperparameter(
    default: Any,
    *,
    probes: Sequence[Any],
    aliases: Sequence[str] = (),
    optional: bool = False,
    below: float = math.inf,
) -> Any:
    """Declare a setting that the user of an optimizer chooses, from 0 up to `below`.

    Most checks use the first of `probes`, and one tries the others. Choose values that every
    dtype holds exactly and that make the setting matter. `aliases` are its other names in
    constructors. A port need not offer an `optional` one.
    """
    spec = Hyperparameter(tuple(probes), tuple(aliases), optional, below)
    return dataclasses.field(default=default, metadata={"optconform": spec})


def variant(
    *choices: Any, shown_by: Sequence[str] = ("dense",), departures: Mapping[Any, str] | None = None
) -> Any:
    """Declare a point on which correct ports differ. The first choice is the default.

    `shown_by` names the inputs that tell the choices apart: "dense", "sparse" or "gaps".
    `departures` are more choices, each with a sentence, that some ports make on purpose and others
    by mistake. One of those is a fault unless the port declares it.
    """
    spec = Variant(
        choices, tuple(shown_by), departures or {}, len(choices) == 1 or "gaps" in shown_by
    )
    return dataclasses.field(default=choices[0], metadata={"optconform": spec})


def quiet_variant(*choices: Any, shown_by: Sequence[str] = ("dense",)) -> Any:
    """A variant so rare that reports name it only where a port has it."""
    spec = Variant(choices, tuple(shown_by), {}, is_quiet=True)
    return dataclasses.field(default=choices[0], metadata={"optconform": spec})


def hyperparameters_of(rule: Any) -> dict[str, Hyperparameter]:
    """A field with a plain number as its default counts too, and is probed near that number."""
    found = {}
    for field in dataclasses.fields(rule):
        spec = field.metadata.get("optconform")
        if isinstance(spec, Hyperparameter):
            found[field.name] = spec
        elif spec is None and isinstance(field.default, float):
            mantissa, exponent = math.frexp(field.default or 0.25)
            short = math.ldexp(math.trunc(mantissa * 8) / 8, exponent)
            found[field.name] = Hyperparameter((short, short * 0.75))
    return found


def variants_of(rule: Any) -> dict[str, Variant]:
    """Variants of the formula itself come first."""
    specs = {field.name: field.metadata.get("optconform") for field in dataclasses.fields(rule)}
    variants = [(name, spec) for name, spec in specs.items() if isinstance(spec, Variant)]
    return dict(sorted(variants, key=lambda item: "dense" not in item[1].shown_by))


def with_values(rule: T, **values: Any) -> T:
    """Like `dataclasses.replace`, for values that a rule's validation would not recognise."""
    twin = copy.copy(rule)
    vars(twin).update(values)
    return twin
