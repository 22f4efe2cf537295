"""Translate between a constructor's arguments and settings under names that both sides share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping

from optconform.analysis.errors import TargetError
from optconform.contract.constructor import (
    Constructor,
    UnmatchedArguments,
    parameters_of,
    plain,
    spellings_of,
)
from optconform.reference import Rule, hyperparameter
from optconform.reference.decay import weight_decay
from optconform.reference.options import options_for

# These choose how the steps are computed, and not what they are.
_NO_SETTINGS = {"params", "name", "foreach", "fused", "capturable", "differentiable", "jitcompile"}


@dataclass(frozen=True)
class AnyRule(Rule):
    """Names the arguments that most optimizers share, for one that fits no rule."""

    beta1: float = hyperparameter(0.0, probes=[0.0], aliases=["b1"], optional=True)
    beta2: float = hyperparameter(0.0, probes=[0.0], aliases=["b2"], optional=True)
    epsilon: float = hyperparameter(0.0, probes=[0.0], aliases=["eps"], optional=True)
    weight_decay: float = weight_decay(0.0)

    def update(self, x: Any, *_: Any) -> tuple[Any, ...]:
        return (x,)


def required_among(factory: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those that have no default, but for the rate, which every rule matches."""
    parameters, rates = parameters_of(factory), spellings_of("learning_rate", Rule)
    return {
        name: value
        for name, value in arguments.items()
        if parameters[name].default is parameters[name].empty and plain(name) not in rates
    }


class Spelling:
    """A setting is named as in the rule, or else as its argument is, without underscores."""

    def __init__(self, factory: Any, rule: type[Rule], given: Mapping[str, Any]) -> None:
        try:
            self._constructor = Constructor(factory, rule, required_among(factory, given))
        except UnmatchedArguments as error:
            raise TargetError(str(error).splitlines()[0]) from None
        self.takes_parameters = self._constructor.takes_parameters
        parameters = parameters_of(factory)
        options = {plain(name): o.name for o in options_for(rule) for name in o.spellings}
        # From each argument to the settings that it holds.
        self._holds = dict(self._constructor.match)
        for name in parameters:
            if name not in self._holds and plain(name) not in _NO_SETTINGS:
                self._holds[name] = (options.get(plain(name), plain(name)),)
        self.defaults = self.settings(
            {name: p.default for name, p in parameters.items() if p.default is not p.empty}
        )

    def settings(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in arguments.items():
            fields = self._holds.get(name, ())
            if len(fields) < 2:
                value = [-value if self._constructor.is_negated(name) else value]
            elif not isinstance(value, (tuple, list)) or len(value) != len(fields):
                raise TargetError(f"{name} holds {len(fields)} numbers, and not {value!r}")
            found.update(zip(fields, value))
        return found

    def arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """For those of the settings that it has."""
        found, every = {}, {**self.defaults, **settings}
        for name, fields in self._holds.items():
            if set(fields) & set(settings):
                value: Any = tuple(map(every.get, fields)) if len(fields) > 1 else every[fields[0]]
                found[name] = -value if self._constructor.is_negated(name) else value
        return found

    def argument_for(self, setting: str) -> str | None:
        return next((name for name, fields in self._holds.items() if setting in fields), None)
