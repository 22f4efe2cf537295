"""One of the two optimizers: what it is, and the steps that it takes under any settings."""

from __future__ import annotations

import functools
from typing import Any, Callable, Dict, Mapping, Optional, Sequence

from optconform.adapters.base import Setup
from optconform.adapters.calls import PortError
from optconform.analysis.errors import NoRule, NotModelled, TargetError
from optconform.analysis.trial import Recording, Trial
from optconform.analysis.variants import kinds_in
from optconform.contract.constructor import is_on, parameters_of
from optconform.contract.implementation import Implementation
from optconform.ports.arguments import suggestion, suited_to
from optconform.ports.blame import explain, one_line
from optconform.ports.port import Port
from optconform.ports.registry import find_target, with_colon
from optconform.ports.targets import Selection, load_ports, name_of
from optconform.reference import Rule

from .runs import SHAPES, STEPS, Steps, steps_in, trial_of
from .spelling import AnyRule, Spelling, required_among

Settings = Dict[str, Any]
# From the 1-based step to the epsilon that is assigned before it.
MovingEpsilon = Optional[Callable[[int], float]]


class Side:
    def __init__(self, target: Any, arguments: Mapping[str, Any]) -> None:
        target = with_colon(target)
        self.name = target if isinstance(target, str) else name_of(target)
        self._factory = factory = find_target(target) if isinstance(target, str) else target
        if not callable(factory):
            raise TargetError(f"compare takes a class or a function, and {self.name} is neither")
        known = parameters_of(factory)
        for name in sorted(set(arguments) - set(known)):
            hint = suggestion(name, known) or f"; it has {', '.join(known)}"
            raise TargetError(f"{self.name} has no argument {name}{hint}")
        arguments = suited_to(factory, arguments, self.name)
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

    def refusals(self, settings: Settings) -> dict[str, str]:
        """The kinds of weight on which it takes no step, each with what it raises."""
        errors = {kind: self._error_on([kind], settings) for kind in SHAPES}
        refused = {kind: error for kind, error in errors.items() if error}
        if len(refused) == len(SHAPES):
            first = next(iter(refused.values()))
            raise TargetError(explain(f"{self.call(settings)} takes no step", first))
        return {kind: one_line(error) for kind, error in refused.items()}

    def _error_on(self, kinds: Sequence[str], settings: Settings) -> BaseException | None:
        try:
            self._steps(settings, kinds, 1.0, count=1)
        except PortError as raised:
            return raised.error
        return None

    def steps(
        self, settings: Settings, kinds: Sequence[str], size: float, epsilon: MovingEpsilon = None
    ) -> dict[str, Steps]:
        """How far each weight moves on each step, under gradients of about this `size`."""
        try:
            return self._steps(settings, kinds, size, epsilon)
        except PortError as raised:
            raise TargetError(explain(f"{self.call(settings)} raises", raised.error)) from raised

    def _steps(
        self,
        settings: Settings,
        kinds: Sequence[str],
        size: float,
        epsilon: MovingEpsilon = None,
        count: int = STEPS,
    ) -> dict[str, Steps]:
        make = functools.partial(self._factory, **self.spelling.arguments(settings))
        build = (lambda h: make) if self.spelling.takes_parameters else (lambda h: make())
        port = Port(Implementation(AnyRule, build), self.name)
        # A layer's matrix in one framework is its transpose in another.
        is_turned = bool(port.api.framework.conventions.get("output_axis"))
        # An adapter finds where a port keeps epsilon by its value.
        rule = AnyRule(epsilon=settings["epsilon"]) if epsilon else AnyRule()

        def steps(dtype: str) -> dict[str, Steps]:
            played = _played(port, trial_of(rule, kinds, size, dtype, is_turned), epsilon, count)
            return steps_in(played, kinds, is_turned)

        try:
            return steps("float64")
        except PortError:
            return steps("float32")


def _identified(target: Any, arguments: Mapping[str, Any]) -> Port | None:
    try:
        return load_ports([target], Selection(arguments=arguments))[0]
    except (NoRule, NotModelled):
        return None


def _played(port: Port, trial: Trial, epsilon: MovingEpsilon, count: int) -> Recording:
    with port.start(Recording(trial), Setup(port.api.usual_mode)) as training:
        if epsilon and "epsilon" not in training.adapter.settable():
            raise TargetError(f"the epsilon of {port.name} cannot be changed")
        for step in range(1, count + 1):
            if epsilon:
                training.adapter.change(0, "epsilon", epsilon(step))
            training.advance()
        return training.recording
