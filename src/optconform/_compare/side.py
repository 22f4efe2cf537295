"""One of the two optimizers: what it is, and the steps that it takes under any settings."""

from __future__ import annotations

import functools
from typing import Any, Callable, Dict, Mapping, Optional

import numpy as np

from optconform.conformance.adapters.base import Setup
from optconform.conformance.adapters.calls import PortError
from optconform.conformance.analysis.errors import NoRule, TargetError
from optconform.conformance.analysis.trial import Recording, Trial, Weight
from optconform.conformance.analysis.variants import kinds_in
from optconform.conformance.ports.blame import explain
from optconform.conformance.ports.port import Port
from optconform.conformance.ports.registry import find_target
from optconform.conformance.ports.targets import Selection, load_ports, name_of
from optconform.contract.constructor import is_on, parameters_of
from optconform.contract.implementation import Implementation
from optconform.reference import Rule

from .spelling import AnyRule, Spelling, required_among

Settings = Dict[str, Any]
# From the 1-based step to the epsilon that is assigned before it.
MovingEpsilon = Optional[Callable[[int], float]]

_STEPS = 200
# A wide and a tall matrix, which every optimizer takes.
_SHAPES = ((8, 16), (12, 6))


class Side:
    def __init__(self, target: Any, arguments: Mapping[str, Any]) -> None:
        self.name = target if isinstance(target, str) else name_of(target)
        self._factory = factory = find_target(target) if isinstance(target, str) else target
        if not callable(factory):
            raise TargetError(f"compare takes a class or a function, and {self.name} is neither")
        known = parameters_of(factory)
        for name in sorted(set(arguments) - set(known)):
            raise TargetError(f"{self.name} has no argument {name}; it has {', '.join(known)}")
        # Flags and names can choose the formula. Numbers are left to the probes.
        flags = {name: on for name, on in arguments.items() if isinstance(on, (bool, str))}
        self._port = _identified(target, {**flags, **required_among(factory, arguments)})
        self.rule_name = self._port.rule_name if self._port else None
        rule = self._port.implementation.rule if self._port else AnyRule
        self.spelling = Spelling(factory, rule, arguments)
        self.defaults, self.given = self.spelling.defaults, self.spelling.settings(arguments)

    def call(self, settings: Settings) -> str:
        """As its users would write it: with the rate, and with no other default."""
        unusual = {
            name: value
            for name, value in settings.items()
            if name == "learning_rate" or (name, value) not in list(self.defaults.items())
        }
        words = [f"{name}={value!r}" for name, value in self.spelling.arguments(unusual).items()]
        source, _, name = self.name.rpartition(":")
        name = f"{source}.{name}" if source and not source.endswith(".py") else name
        return f"{name}({', '.join(['params'] * self.spelling.takes_parameters + words)})"

    def variants(self, settings: Settings) -> tuple[Rule | None, dict[str, Any]]:
        """Its rule under these settings, and every variant of that which was identified."""
        if self._port is None:
            return None, {}
        options = [o for o in self._port.offer.optional if is_on(settings.get(o.name))]
        port = self._port.having(options)
        fits = map(port.variants.fit, kinds_in(port.rule, ["dense", "sparse", "gaps"]))
        return port.rule, {name: v for fit in fits if fit for name, v in fit.variants.items()}

    def steps(self, settings: Settings, size: float, epsilon: MovingEpsilon = None) -> np.ndarray:
        """How far each weight moves on each step, under gradients of about this `size`."""
        make = functools.partial(self._factory, **self.spelling.arguments(settings))
        build = (lambda h: make) if self.spelling.takes_parameters else (lambda h: make())
        port = Port(Implementation(AnyRule, build), self.name)
        # A layer's matrix in one framework is its transpose in another.
        turn: Any = (
            np.transpose if port.api.framework.conventions.get("output_axis") else np.asarray
        )
        # An adapter finds where a port keeps epsilon by its value.
        rule = AnyRule(epsilon=settings["epsilon"]) if epsilon else AnyRule()
        for dtype in ("float64", "float32"):
            try:
                played = _played(port, _trial(rule, size, dtype, turn), epsilon)
            except PortError as raised:
                error = raised.error
                continue
            steps = zip(played.before, played.after)
            return np.concatenate([turn(y - x).ravel() for step in steps for x, y in zip(*step)])
        raise TargetError(explain(f"{self.call(settings)} takes no step", error))


def _identified(target: Any, arguments: Mapping[str, Any]) -> Port | None:
    try:
        return load_ports([target], Selection(arguments=arguments))[0]
    except NoRule:
        return None


def _played(port: Port, trial: Trial, epsilon: MovingEpsilon) -> Recording:
    with port.start(Recording(trial), Setup(port.api.usual_mode)) as training:
        if epsilon and "epsilon" not in training.adapter.settable():
            raise TargetError(f"the epsilon of {port.name} cannot be changed")
        for step in range(1, _STEPS + 1):
            if epsilon:
                training.adapter.change(0, "epsilon", epsilon(step))
            training.advance()
        return training.recording


def _trial(rule: Rule, size: float, dtype: str, turn: Callable[[Any], np.ndarray]) -> Trial:
    random = np.random.RandomState(0)

    def drawn(scale: float) -> list[np.ndarray]:
        exact = (turn(scale * random.normal(size=shape)).astype(np.float32) for shape in _SHAPES)
        return [array.astype(float, order="C") for array in exact]

    weights = [
        Weight(f"layer_{i}/kernel", dtype, start, np.zeros(start.shape, bool))
        for i, start in enumerate(drawn(1.0))
    ]
    return Trial(rule, weights, [drawn(size) for _ in range(_STEPS)])
