"""Fix those arguments of a bare class that would keep it from being held to a rule."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Callable, Mapping

from optconform.contract.constructor import Constructor, parameters_of
from optconform.contract.implementation import Implementation
from optconform.reference.fields import hyperparameters_of

from ..analysis.errors import TargetError
from .port import Port

Arguments = Mapping[str, Any]


def bare_port(implementation: Implementation, port_of: Callable[[Implementation], Port]) -> Port:
    build = implementation.build
    assert isinstance(build, Constructor)
    try:
        return port_of(implementation)
    except TargetError:
        for arguments in _own_values(build):
            fixed = Constructor(build.factory, build.rule, {**build.fixed, **arguments})
            with contextlib.suppress(TargetError):
                return port_of(replace(implementation, build=fixed))
        raise


def _own_values(build: Constructor) -> list[Arguments]:
    """A class may take an optional hyperparameter, and refuse any value but its default."""
    specs, parameters = hyperparameters_of(build.rule), parameters_of(build.factory)
    defaults = {
        name: parameters[name].default
        for name, fields in build.match.items()
        if specs[fields[0]].optional and isinstance(parameters[name].default, (int, float))
    }
    return [*({name: value} for name, value in defaults.items()), *[defaults] * (len(defaults) > 1)]
