"""The settings of an optimizer that has no rule, read off its constructor."""

from __future__ import annotations

import dataclasses
import inspect
import math
import re
from numbers import Real
from typing import Any, Iterator, Mapping

from optconform.reference.fields import hyperparameter
from optconform.reference.settings import Settings

from .spelling import COMPUTING, USUAL_NAMES, Spelling, is_rate, parameters_of, plain

# For a class that requires a rate.
_USUAL_RATE = 0.01


def settings_of(factory: Any, given: Mapping[str, Any]) -> type[Settings]:
    """A field for each number and switch that is not `given`, at its default and another value."""
    parameters = {n: p for n, p in parameters_of(factory).items() if plain(n) not in COMPUTING}
    fields = {"learning_rate": _rate(parameters, given)}
    arguments = {}
    for name, parameter in parameters.items():
        if name not in given and not is_rate(name):
            for field, value in _numbers_in(name, parameter.default):
                # `beta3` beside `betas` is no part of it, and an underscore keeps it apart.
                field += "_" * (field in fields or _is_apart(name, parameters))
                probes = value, _another(value, parameter.annotation)
                fields[field] = hyperparameter(value, probes=probes, aliases=[name], optional=True)
                arguments[field] = name
    spelling = Spelling.of(_settings(fields), factory)
    unclear = {
        n for field, n in arguments.items() if [x.name for x in spelling.holders(field)] != [n]
    }
    return _settings({name: x for name, x in fields.items() if arguments.get(name) not in unclear})


def steady_arguments(factory: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are given, a seed where none is, and no rate where the class chooses its own."""
    unset = [name for name, p in parameters_of(factory).items() if p.default is None]
    return {
        **{name: 0 for name in unset if name == "seed"},
        **dict.fromkeys(filter(is_rate, unset)),
        **given,
    }


def _settings(fields: Mapping[str, Any]) -> type[Settings]:
    specs = [
        (name, Any, dataclasses.field(default=x.default, metadata=x.metadata))
        for name, x in fields.items()
    ]
    return dataclasses.make_dataclass("Settings", specs, bases=(Settings,), frozen=True)


def _rate(parameters: Mapping[str, inspect.Parameter], given: Mapping[str, Any]) -> Any:
    value = next((given.get(n, p.default) for n, p in parameters.items() if is_rate(n)), None)
    rate = float(value) if isinstance(value, Real) else _USUAL_RATE
    is_own = value is None or (callable(value) and value is not inspect.Parameter.empty)
    return hyperparameter(rate, probes=(rate, rate / 2, rate / 8), optional=is_own)


def _numbers_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Under their usual names, so that two classes can share a setting that they spell apart."""
    usual = (x for x, names in USUAL_NAMES.items() if plain(name) in map(plain, (x, *names)))
    field = next(usual, re.sub(r"^b(eta_)?(\d)$", r"beta\2", name))
    if hasattr(Settings, field) or field.startswith("_"):
        return
    if _is_number(value):
        yield field, value
    elif isinstance(value, float) and _is_number(-value):
        # A `Holder` puts the minus back.
        yield field, -value
    elif isinstance(value, tuple) and 1 < len(value) < 10 and all(map(_is_number, value)):
        yield from ((f"{re.sub('s$', '', field)}{i}", x) for i, x in enumerate(value, 1))


def _is_apart(name: str, parameters: Mapping[str, inspect.Parameter]) -> bool:
    tuples = [other for other, p in parameters.items() if isinstance(p.default, tuple)]
    return name[-1].isdigit() and any(plain(x).startswith(plain(name)[:-1]) for x in tuples)


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and 0 <= value < math.inf


def _another(value: Any, annotation: Any) -> Any:
    """One at which the setting shows within a short run."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int) and (value or annotation in (int, "int")):
        # A warm-up or a period then ends within the run.
        return 3 if value > 3 else value + 1
    if not value:
        return 0.125
    if 0 < value < 1e-4:
        return 2.0**-10
    return 0.75 if 0.8 < value < 1 else value / 2
