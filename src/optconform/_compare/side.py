"""One of the two optimizers: its settings in common terms, and running it with any of them."""

from __future__ import annotations

import functools
import inspect
from dataclasses import dataclass, replace
from typing import Any, Callable, Mapping

import numpy as np

from optconform import Implementation
from optconform.conformance.adapters.base import Setup
from optconform.conformance.adapters.calls import PortError
from optconform.conformance.analysis.errors import NoRule, TargetError
from optconform.conformance.analysis.trial import Recording, Trial, Weight
from optconform.conformance.analysis.variants import kinds_in
from optconform.conformance.ports.blame import explain
from optconform.conformance.ports.port import Port
from optconform.conformance.ports.registry import find_target
from optconform.conformance.ports.targets import Selection, load_ports, name_of
from optconform.contract.constructor import (
    Constructor,
    UnmatchedArguments,
    is_on,
    parameters_of,
    plain,
)
from optconform.reference import Rule, hyperparameter
from optconform.reference.decay import weight_decay
from optconform.reference.options import options_for

STEPS = 200
# A wide and a tall matrix, which every optimizer takes.
_SHAPES = ((8, 16), (12, 6))
# These choose how the steps are computed, and not what they are.
_NO_SETTINGS = {"params", "name", "foreach", "fused", "capturable", "differentiable", "jitcompile"}


@dataclass(frozen=True)
class _AnyRule(Rule):
    """Names the arguments that most optimizers share, for one that fits no rule."""

    beta1: float = hyperparameter(0.0, probes=[0.0], aliases=["b1"], optional=True)
    beta2: float = hyperparameter(0.0, probes=[0.0], aliases=["b2"], optional=True)
    epsilon: float = hyperparameter(0.0, probes=[0.0], aliases=["eps"], optional=True)
    weight_decay: float = weight_decay(0.0)

    def update(self, x: Any, *_: Any) -> tuple[Any, ...]:
        return (x,)


class Side:
    """A setting is named as in the rule, or else as its argument is, without underscores."""

    def __init__(self, target: Any, arguments: Mapping[str, Any]) -> None:
        self.name = target if isinstance(target, str) else name_of(target)
        self._factory = find_target(target) if isinstance(target, str) else target
        if isinstance(self._factory, Implementation) or not callable(self._factory):
            raise TargetError(
                f"compare takes an optimizer's class or function, and {self.name} is neither"
            )
        self._parameters = parameters_of(self._factory)
        for name in set(arguments) - set(self._parameters):
            raise TargetError(
                f"{self.name} has no argument {name}; it has {', '.join(self._parameters)}"
            )
        self._port = self._identified(target, arguments)
        rule = self._port.implementation.rule if self._port else _AnyRule
        self.rule_name = self._port and self._port.rule_name
        required = {
            n: None for n, p in self._parameters.items() if p.default is p.empty and n in arguments
        }
        self._constructor = _constructor(self._factory, rule, required)
        # From each argument to the settings that it holds.
        self._holds = dict(self._constructor.match)
        options = {plain(name): o.name for o in options_for(rule) for name in o.spellings}
        for name in self._parameters:
            if name not in self._holds and plain(name) not in _NO_SETTINGS:
                self._holds[name] = (options.get(plain(name), plain(name)),)
        defaults = {n: p.default for n, p in self._parameters.items() if p.default is not p.empty}
        self.defaults, self.given = self._settings(defaults), self._settings(arguments)

    def _identified(self, target: Any, arguments: Mapping[str, Any]) -> Port | None:
        """Flags and names can choose the formula. Numbers are left to the probes."""
        fixed = {
            name: value
            for name, value in arguments.items()
            if isinstance(value, (bool, str))
            or self._parameters[name].default is inspect.Parameter.empty
            if plain(name) not in ("lr", "learningrate")
        }
        try:
            (port,) = load_ports([target], Selection(arguments=fixed))
        except NoRule:
            return None
        return port

    def _settings(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        found = {}
        for name, value in arguments.items():
            fields = self._holds.get(name, ())
            if len(fields) > 1 and not (
                isinstance(value, (tuple, list)) and len(value) == len(fields)
            ):
                raise TargetError(
                    f"{name} of {self.name} holds {len(fields)} numbers, not {value!r}"
                )
            value = -value if self._constructor.is_negated(name) else value
            found.update(zip(fields, value if len(fields) > 1 else [value]))
        return found

    def argument_for(self, setting: str) -> str | None:
        return next((name for name, fields in self._holds.items() if setting in fields), None)

    def arguments(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """For those of the settings that it has."""
        found, every = {}, {**self.defaults, **settings}
        for name, fields in self._holds.items():
            if set(fields) & set(settings):
                value: Any = tuple(map(every.get, fields)) if len(fields) > 1 else every[fields[0]]
                found[name] = -value if self._constructor.is_negated(name) else value
        return found

    def call(self, settings: Mapping[str, Any]) -> str:
        """As its users would write it, without what is a default anyway."""
        changed = {
            n: v
            for n, v in settings.items()
            if n not in self.defaults or v != self.defaults[n] or n == "learning_rate"
        }
        words = [f"{name}={value!r}" for name, value in self.arguments(changed).items()]
        source, _, name = self.name.rpartition(":")
        name = f"{source}.{name}" if source and not source.endswith(".py") else name
        return f"{name}({', '.join(['params'] * self._constructor.takes_parameters + words)})"

    def variants(self, settings: Mapping[str, Any]) -> tuple[Rule | None, dict[str, Any]]:
        """Its rule under these settings, and every variant of that which was identified."""
        if self._port is None:
            return None, {}
        port = self._port.having(
            [o for o in self._port.offer.optional if is_on(settings.get(o.name))]
        )
        fits = map(port.variants.fit, kinds_in(port.rule, ["dense", "sparse", "gaps"]))
        return port.rule, {name: v for fit in fits if fit for name, v in fit.variants.items()}

    def steps(
        self,
        settings: Mapping[str, Any],
        size: float,
        changes: Callable[[int], Mapping[str, float]] | None = None,
    ) -> np.ndarray | None:
        """How far each weight moves on each step, under gradients of about this `size`.

        `changes` gives settings to assign before each 1-based step. None if it cannot take those.
        """
        make = functools.partial(self._factory, **self.arguments(settings))
        takes_parameters = self._constructor.takes_parameters
        implementation = Implementation(_AnyRule, lambda h: make if takes_parameters else make())
        port = Port(implementation, self.name)
        # One layer's matrix is the transpose of itself in another framework.
        turn = np.transpose if port.api.framework.conventions.get("output_axis") else np.asarray
        failure: Exception = TargetError(f"{self.name} takes no step")
        for dtype in ("float64", "float32"):
            trial = _trial(size, dtype, turn)
            if changes and self._port:
                # The adapter finds where a setting is kept by its value.
                held = {
                    n: v
                    for n, v in settings.items()
                    if isinstance(v, float) and hasattr(_AnyRule, n)
                }
                trial = replace(trial, rule=_AnyRule(**held))
            try:
                with port.start(Recording(trial), Setup(port.api.usual_mode)) as training:
                    for step in range(1, STEPS + 1):
                        for name, value in (changes(step) if changes else {}).items():
                            if name not in training.adapter.settable():
                                return None
                            training.adapter.change(0, name, value)
                        training.advance()
            except PortError as raised:
                failure = TargetError(explain(f"{self.call(settings)} takes no step", raised.error))
                continue
            pairs = zip(training.recording.before, training.recording.after)
            return np.array(
                [np.concatenate([turn(y - x).ravel() for x, y in zip(*pair)]) for pair in pairs]
            )
        raise failure


def _constructor(factory: Any, rule: type[Rule], fixed: Mapping[str, Any]) -> Constructor:
    try:
        return Constructor(
            factory,
            rule,
            {n: v for n, v in fixed.items() if plain(n) not in ("lr", "learningrate")},
        )
    except UnmatchedArguments as error:
        raise TargetError(str(error).splitlines()[0]) from None


def _trial(size: float, dtype: str, turn: Callable[[Any], np.ndarray]) -> Trial:
    random = np.random.RandomState(0)

    def drawn(scale: float, shape: tuple[int, ...]) -> np.ndarray:
        return turn(scale * random.normal(size=shape)).astype(np.float32).astype(float, order="C")

    starts = [drawn(1.0, shape) for shape in _SHAPES]
    weights = [
        Weight(f"layer_{i}/kernel", dtype, x, np.zeros(x.shape, bool)) for i, x in enumerate(starts)
    ]
    return Trial(
        _AnyRule(), weights, [[drawn(size, shape) for shape in _SHAPES] for _ in range(STEPS)]
    )
