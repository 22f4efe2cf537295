"""Fix those arguments of a bare class that would keep it from being held to a rule."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Callable, Iterator, Mapping

from optconform.contract.constructor import Constructor, is_on, parameters_of, plain
from optconform.contract.implementation import Implementation
from optconform.reference.fields import hyperparameters_of

from ..analysis.errors import TargetError
from .port import Port

# These names do not say whether a class clips each tensor, or all together, or each element.
_CLIPPING = (
    *("max_grad_norm", "max_gradient_norm", "clip_grad_norm", "grad_clip", "grad_clip_norm"),
    *("gradient_clip", "gradient_clip_norm", "gradient_clipping"),
)
Arguments = Mapping[str, Any]


def bare_port(
    implementation: Implementation, port_of: Callable[[Implementation, str], Port]
) -> Port:
    """`port_of` is also told how the class is built."""
    build = implementation.build
    assert isinstance(build, Constructor)

    def fixing(arguments: Arguments) -> Port:
        fixed = Constructor(build.factory, build.rule, {**build.fixed, **arguments})
        return port_of(replace(implementation, build=fixed), str(fixed))

    def those_built(choices: list[Arguments]) -> Iterator[tuple[Arguments, Port]]:
        for arguments in choices:
            with contextlib.suppress(TargetError):
                yield arguments, fixing(arguments)

    kept: Arguments = {}
    try:
        port = fixing(kept)
    except TargetError:
        found = next(those_built(_own_values(build)), None)
        if not found:
            raise
        kept, port = found
    unclipped = [each for _, each in those_built([{**kept, **off} for off in _unclipped(build)])]
    return min([*unclipped, port], key=_distance) if unclipped else port


def _own_values(build: Constructor) -> list[Arguments]:
    """A class may take an optional hyperparameter, and refuse any value but its default."""
    specs, parameters = hyperparameters_of(build.rule), parameters_of(build.factory)
    defaults = {
        name: parameters[name].default
        for name, fields in build.match.items()
        if specs[fields[0]].optional and isinstance(parameters[name].default, (int, float))
    }
    return [*({name: value} for name, value in defaults.items()), *[defaults] * (len(defaults) > 1)]


def _unclipped(build: Constructor) -> list[Arguments]:
    """Ways to switch off a clipping that is on by default. The steps show which one does."""
    names = [
        name
        for name, parameter in parameters_of(build.factory).items()
        if plain(name) in map(plain, _CLIPPING)
        and is_on(parameter.default)
        and parameter.default > 0
        and name not in (*build.fixed, *build.match, *build.rule.switches)
    ]
    return [dict.fromkeys(names, off) for off in (None, 0.0) if names]


def _distance(port: Port) -> float:
    recording = next(port.probes("dense"), None)
    return port.variants.sketch(recording).distance if recording else float("inf")
