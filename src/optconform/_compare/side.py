"""One of the two optimizers: what it is, and the steps that it takes under any settings."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Callable, Dict, Mapping, Optional

from optconform.adapters.base import Setup
from optconform.adapters.calls import PortError
from optconform.adapters.capabilities import Habit
from optconform.analysis.errors import NoRule, NotModelled, TargetError
from optconform.analysis.trial import Recording, Trial
from optconform.analysis.variants import kinds_in
from optconform.contract.constructor import Constructor, UnmatchedArguments
from optconform.contract.fixing import is_on
from optconform.contract.implementation import Implementation
from optconform.contract.spelling import (
    COMPUTING,
    USUAL_NAMES,
    Holder,
    Spelling,
    is_rate,
    parameters_of,
    plain,
)
from optconform.ports.arguments import suggestion, suited_to
from optconform.ports.blame import explain, one_line
from optconform.ports.habits import find_habit
from optconform.ports.port import Port
from optconform.ports.probing import claim_of
from optconform.ports.registry import find_target, with_colon
from optconform.ports.selection import Selection, label_of
from optconform.ports.targets import load_ports
from optconform.reference import Rule
from optconform.reference.fields import with_values
from optconform.reference.options import options_for
from optconform.reference.settings import Settings

from .runs import SHAPES, trial_of

# By the rule's name for each, or else by its argument's name without underscores.
Values = Dict[str, Any]
# From the 1-based step to the epsilon that is assigned before it.
MovingEpsilon = Optional[Callable[[int], float]]


class Side:
    def __init__(self, target: Any, arguments: Mapping[str, Any]) -> None:
        target = with_colon(target)
        self.name = label_of(target)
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
        required = {
            name: value
            for name, value in arguments.items()
            if known[name].default is known[name].empty and not is_rate(name)
        }
        self._port = _identified(target, {**flags, **required})
        self.rule_name = self._port.rule_name if self._port else None
        rule = self._port.implementation.rule if self._port else None
        try:
            self._constructor = Constructor(factory, rule or Settings, required)
        except UnmatchedArguments as error:
            raise TargetError(str(error).splitlines()[0]) from None
        self._holders = _holders(self._constructor)
        self.defaults = self._read(
            {n: p.default for n, p in known.items() if p.default is not p.empty}
        )
        self.given = self._read(arguments)
        # What its step needs beyond dense gradients, such as a closure. `refusals` finds that out.
        self._habit: Habit | None = None

    def _read(self, arguments: Mapping[str, Any]) -> Values:
        found: Values = {}
        for name in filter(self._holders.get, arguments):
            held = self._holders[name].read(arguments[name])
            if not held:
                count = len(self._holders[name].settings)
                raise TargetError(f"{name} holds {count} numbers, and not {arguments[name]!r}")
            found.update(held)
        return found

    def _arguments(self, settings: Values) -> dict[str, Any]:
        """For those of the settings that it has."""
        holders = [x for x in self._holders.values() if set(x.settings) & set(settings)]
        return {holder.name: holder.write({**self.defaults, **settings}) for holder in holders}

    def argument_for(self, setting: str) -> str | None:
        return next((x.name for x in self._holders.values() if setting in x.settings), None)

    def call(self, settings: Values) -> str:
        """As its users would write it: with the rate, and with no other default."""
        unusual = {
            name: value
            for name, value in settings.items()
            if name == "learning_rate" or (name, value) not in list(self.defaults.items())
        }
        words = [f"{name}={value!r}" for name, value in self._arguments(unusual).items()]
        source, _, name = self.name.rpartition(":")
        name = f"{source}.{name}" if source and not source.endswith(".py") else name
        return f"{name}({', '.join(['params'] * self._constructor.takes_parameters + words)})"

    def variants(self, settings: Values) -> tuple[Rule | None, dict[str, Any]]:
        """Its rule under these settings, and every variant of that which was identified."""
        if self._port is None:
            return None, {}
        options = [o for o in self._port.offer.optional if is_on(settings.get(o.name))]
        claim = claim_of(self._port.having(options))
        fits = map(claim.variants.fit, kinds_in(claim.rule, ["dense", "sparse", "gaps"]))
        return claim.rule, {name: v for fit in fits if fit for name, v in fit.variants.items()}

    def refusals(self, settings: Values) -> dict[str, str]:
        """The kinds of weight on which it takes no step, each with what it raises."""
        port = self._built(settings)
        # Where no way of stepping works, the errors below say why.
        with contextlib.suppress(TargetError):
            find_habit(port)
            self._habit = port.habit
        errors = {kind: self._error_on(kind, settings) for kind in SHAPES}
        refused = {kind: error for kind, error in errors.items() if error}
        if len(refused) == len(SHAPES):
            first = next(iter(refused.values()))
            raise TargetError(explain(f"{self.call(settings)} takes no step", first))
        return {kind: one_line(error) for kind, error in refused.items()}

    def _error_on(self, kind: str, settings: Values) -> BaseException | None:
        trial = trial_of([kind], 1.0)
        try:
            self._recorded(settings, replace(trial, steps=trial.steps[:1]))
        except PortError as raised:
            return raised.error
        return None

    def record(self, settings: Values, trial: Trial, epsilon: MovingEpsilon = None) -> Recording:
        try:
            return replace(self._recorded(settings, trial, epsilon), trial=trial)
        except PortError as raised:
            raise TargetError(explain(f"{self.call(settings)} raises", raised.error)) from raised

    def _built(self, settings: Values) -> Port:
        make = functools.partial(self._factory, **self._arguments(settings))
        build = (lambda h: make) if self._constructor.takes_parameters else (lambda h: make())
        port = Port(Implementation(None, build), self.name)
        port.habit = self._habit
        return port

    def _recorded(self, settings: Values, trial: Trial, epsilon: MovingEpsilon = None) -> Recording:
        port = self._built(settings)
        if epsilon and self._port:
            # An adapter finds where a port keeps epsilon by its value.
            trial = replace(
                trial, settings=with_values(self._port.settings, epsilon=settings["epsilon"])
            )
        turn = (
            Recording.turned if port.api.framework.conventions.get("output_axis") else lambda x: x
        )
        trial = turn(Recording(trial)).trial
        try:
            return turn(_played(port, trial, epsilon))
        except PortError:
            weights = [replace(weight, dtype="float32") for weight in trial.weights]
            return turn(_played(port, replace(trial, weights=weights), epsilon))


def _holders(constructor: Constructor) -> dict[str, Holder]:
    """One for each argument that is a setting. Without a rule, the usual names still pair up."""
    rule, found = constructor.rule, dict(constructor.match)
    spelling = Spelling.of(rule, constructor.factory)
    for setting in [o.name for o in options_for(rule)] if issubclass(rule, Rule) else USUAL_NAMES:
        for holder in spelling.holders(setting):
            found.setdefault(holder.name, holder)
    for name in parameters_of(constructor.factory):
        if plain(name) not in COMPUTING:
            found.setdefault(name, Holder(name, (plain(name),)))
    return found


def _identified(target: Any, arguments: Mapping[str, Any]) -> Port | None:
    try:
        return load_ports([target], Selection(arguments=arguments, needs_rule=True))[0]
    except (NoRule, NotModelled):
        return None


def _played(port: Port, trial: Trial, epsilon: MovingEpsilon) -> Recording:
    with port.start(trial, Setup(port.api.usual_mode)) as training:
        if epsilon and "epsilon" not in training.adapter.settable():
            raise TargetError(f"the epsilon of {port.name} cannot be changed")
        for step in range(1, len(trial.steps) + 1):
            if epsilon:
                training.adapter.change(0, "epsilon", epsilon(step))
            training.advance()
        return training.recording
