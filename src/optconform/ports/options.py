"""Find what a port's constructor offers of a rule, and the arguments that no case will try."""

from __future__ import annotations

from typing import Any

from optconform.contract.fixing import is_on
from optconform.contract.spelling import DECAY_SWITCH, Spelling, defaults_in
from optconform.reference import Rule
from optconform.reference.decay import WeightDecay
from optconform.reference.fields import DEFAULT, hyperparameters_of
from optconform.reference.options import Option, options_for, options_in
from optconform.reference.settings import Settings

from ..adapters.capabilities import Capability
from .builder import Builder
from .clipping import Clipping, Record, clipping_of


class Offer:
    """The `standing` options are on in every case, and the `optional` ones in some."""

    def __init__(self, builder: Builder, rule: type[Settings]) -> None:
        self._builder, self._rule = builder, rule
        self._spelling = Spelling(rule, defaults_in(builder.parameters))
        self.clipping: Clipping | None = None
        offered = {*builder.reads, *["lr_multiplier"] * (Capability.GROUPS in builder.api.has)}
        # The optional hyperparameters that cannot be set, with the values that they then have.
        self.absent = {
            name: self._value_without(name, rule)
            for name, spec in hyperparameters_of(rule).items()
            if spec.optional and name not in offered
        }
        self._arguments: dict[Option, str] = {}
        self.standing: list[Option] = []
        self.optional: list[Option] = []
        for option in options_for(rule):
            if self.absent.get(option.needs or "", True):
                self._place(option)
        rivalries = {option.rivalry for option in self.standing} - {None}
        self.optional = [option for option in self.optional if option.rivalry not in rivalries]
        # The switch between conventions of the weight decay, at the value that is not its default.
        self.decay_switch = self._flipped(self._spelling.name_of(DECAY_SWITCH))

    def find_clipping(self, record: Record) -> None:
        """A clipping of the class's own is then off in most cases, and tried as an option."""
        builder = self._builder
        assert builder.constructor
        if any(option.rivalry == "clipping" for option in self.standing):
            return
        for name, parameter in builder.parameters.items():
            usual = builder.given.get(name, parameter.default)
            is_switched_off = name in builder.given and not is_on(usual)
            if name in (*builder.constructor.match, *self._arguments.values()) or is_switched_off:
                continue
            self.clipping = found = clipping_of(name, usual, record)
            if found:
                self._arguments[found.option] = name
                self.optional = list(dict.fromkeys([*self.optional, found.option]))
                return

    def _flipped(self, name: str | None) -> dict[str, bool]:
        has_decay = any(option.mixin is WeightDecay for option in self._arguments)
        if not name or not has_decay or name in self._builder.given:
            return {}
        default = self._builder.parameters[name].default
        return {name: not default} if isinstance(default, bool) else {}

    def _value_without(self, field: str, rule: type[Settings]) -> Any:
        builder, spec = self._builder, hyperparameters_of(rule)[field]
        name = self._spelling.name_of(field)
        value = name and builder.given.get(name, builder.parameters[name].default)
        if isinstance(value, (int, float)):
            return value
        return getattr(rule(), field) if spec.absent is DEFAULT else spec.absent

    def _place(self, option: Option) -> None:
        builder, name = self._builder, self._spelling.name_of(option.name)
        if name and option.is_number and isinstance(builder.parameters[name].default, bool):
            # A switch of that name means something else.
            name = None
        if not option.mixin and option.name in builder.reads:
            # The port's own `build` hands it on.
            self.optional.append(option)
        elif name and (name not in builder.given or is_on(builder.given[name])):
            self._arguments[option] = name
            (self.standing if name in builder.given else self.optional).append(option)

    def arguments(self, rule: Settings) -> dict[str, Any]:
        """A rule's own options are passed even when they are off, whatever a class's default."""
        off = {self.clipping.argument: self.clipping.off} if self.clipping else {}
        on = options_in(rule)
        passed = {
            name: getattr(rule, option.name)
            for option, name in self._arguments.items()
            if not option.mixin or option in on
        }
        return {**off, **passed}

    @property
    def own_options(self) -> list[Option]:
        """Those of the optional ones that are on when its user runs it."""
        return [self.clipping.option] if self.clipping and self.clipping.usual else []

    def own_values(self, rule: Settings) -> dict[str, Any]:
        """Those of the rule's hyperparameters, as its user runs it, that are numbers in range."""
        builder, specs = self._builder, hyperparameters_of(rule)
        values = builder.constructor.own_values if builder.constructor else {}
        values.update({o.name: builder.given[self._arguments[o]] for o in self.standing})
        if self.clipping and self.clipping.usual:
            values[self.clipping.option.name] = self.clipping.usual
        return {
            name: float(value) if isinstance(getattr(rule, name), float) else value
            for name, value in values.items()
            if name in specs and 0 <= value < specs[name].below
        }

    @property
    def unmodelled(self) -> dict[str, Any]:
        """The arguments that its user gave, and that mean nothing to the rule."""
        builder = self._builder
        given = builder.constructor.given if builder.constructor else {}
        if not issubclass(self._rule, Rule):
            return {}
        known = set(map(self._spelling.name_of, self.absent))
        known.update(self._arguments.values())
        known.update(name for name, on in self._rule.switches.items() if given.get(name) == on)
        known.update(name for mode in builder.api.modes for name in mode.arguments)
        return {name: value for name, value in given.items() if name not in known}

    @property
    def untried(self) -> list[str]:
        builder = self._builder
        tried = {*builder.given, *map(self._arguments.get, self.optional), "params", "name"}
        tried.update(builder.constructor.match if builder.constructor else ())
        tried.update(self.decay_switch)
        tried.update(name for mode in builder.api.modes for name in mode.arguments)
        return [
            name
            for name, p in builder.parameters.items()
            if name not in tried and p.default is not p.empty
        ]
