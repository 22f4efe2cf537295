"""Find what a constructor offers of a rule, and the arguments that no case will try."""

from __future__ import annotations

from typing import Any, Iterable, NamedTuple

from optconform.reference import Rule
from optconform.reference.decay import WeightDecay
from optconform.reference.fields import DEFAULT, hyperparameters_of
from optconform.reference.options import Option, options_for, options_in
from optconform.reference.settings import Settings

from ..adapters.capabilities import Capability
from ..spelling import DECAY_SWITCH, Spelling, defaults_in, is_on
from .builder import Builder


class Clipping(NamedTuple):
    """A constructor's own argument for clipping, with the kind that its steps show."""

    argument: str
    # The kind of clipping that it is.
    option: Option
    # The value that switches it off, and the limit with which its user runs it, if any.
    off: Any
    usual: float | None


class Offer:
    """A constructor's options: `standing` ones are on in every case, `optional` ones in some."""

    def __init__(
        self, builder: Builder, rule: type[Settings], clipping: Clipping | None = None
    ) -> None:
        self._builder, self._rule, self.clipping = builder, rule, clipping
        self._spelling = Spelling(rule, defaults_in(builder.parameters))

        # An argument that the suite has switched off to select the rule is still an option.
        asked = builder.constructor.asked if builder.constructor else builder.given
        self._rule_switches = set(getattr(rule, "switches", ())) - set(asked)
        # Parameter groups can give any weight a learning rate of its own.
        has_groups = Capability.GROUPS in builder.api.has
        offered = builder.reads | {"lr_multiplier"} if has_groups else builder.reads
        # The optional hyperparameters that cannot be set, with the values that they then have.
        self.absent = {
            name: self._value_without(name, rule)
            for name, spec in hyperparameters_of(rule).items()
            if spec.optional and name not in offered
        }
        self.argument_of: dict[Option, str] = {}
        self.standing: list[Option] = []
        self.optional: list[Option] = []
        for option in options_for(rule):
            if self.absent.get(option.needs or "", True):
                self._place(option)
        rivalries = {option.rivalry for option in self.standing} - {None}
        self.optional = [option for option in self.optional if option.rivalry not in rivalries]
        if clipping:
            # It is then off in most cases, and tried as an option.
            self.argument_of[clipping.option] = clipping.argument
            self.optional = list(dict.fromkeys([*self.optional, clipping.option]))
        # The switch between conventions of the weight decay, at the value that is not its default.
        self.decay_switch = self._flipped(self._spelling.name_of(DECAY_SWITCH))

    def _flipped(self, name: str | None) -> dict[str, bool]:
        """Return the switch of this name at its other value, if the class has a decay for it."""
        has_decay = any(option.mixin is WeightDecay for option in self.argument_of)
        if not name or not has_decay or name in self._builder.given:
            return {}
        default = self._builder.parameters[name].default
        return {name: not default} if isinstance(default, bool) else {}

    def _value_without(self, field: str, rule: type[Settings]) -> Any:
        """Return the value that a hyperparameter has where it cannot be set."""
        builder, spec = self._builder, hyperparameters_of(rule)[field]
        name = self._spelling.name_of(field)
        value = name and builder.given.get(name, builder.parameters[name].default)
        if isinstance(value, (int, float)):
            return value
        return getattr(rule(), field) if spec.absent is DEFAULT else spec.absent

    def _place(self, option: Option) -> None:
        """List an option as standing or optional, if the constructor has it."""
        builder, name = self._builder, next(iter(self._spelling.arguments_of(option)), None)
        is_flag = name and option.is_number and isinstance(builder.parameters[name].default, bool)
        if is_flag or (self.clipping and name == self.clipping.argument):
            # An argument of that name means something else.
            name = None
        if not option.mixin and option.name in builder.reads:
            # The port's own `build` hands it on.
            self.optional.append(option)
        elif name and (is_on(builder.given.get(name, True)) or name in self._rule_switches):
            self.argument_of[option] = name
            (self.standing if is_on(builder.given.get(name)) else self.optional).append(option)

    def arguments(self, rule: Settings) -> dict[str, Any]:
        """Return the options' arguments. A rule's own are switched off if need be."""
        off = {self.clipping.argument: self.clipping.off} if self.clipping else {}
        on = options_in(rule)
        passed = {
            name: getattr(rule, option.name)
            for option, name in self.argument_of.items()
            # Classes differ on how to say "off", so a default that says it is left alone.
            if option in on or (not option.mixin and self._builder.parameters[name].default)
        }
        more = {name: getattr(rule, x) for name, x in self._more_arguments(on).items()}
        return {**off, **passed, **more}

    def _more_arguments(self, options: Iterable[Option]) -> dict[str, str]:
        """Return the arguments that tune these options, each with its setting."""
        each = ((x, self._spelling.arguments_of(x)) for x in options if x.companions)
        return {n: field for x, names in each for n, field in names.items() if field != x.name}

    @property
    def paired(self) -> dict[str, str]:
        """The arguments of the standing options that have several, each with its setting."""
        each = (self._spelling.arguments_of(x) for x in self.standing if x.companions)
        return {name: field for names in each for name, field in names.items()}

    @property
    def own_options(self) -> list[Option]:
        """Those of the optional ones that are on when its user runs it."""
        usual = {name: p.default for name, p in self._builder.parameters.items()}
        own = [x for x in self.optional if usual.get(self.argument_of.get(x, "")) is True]
        return [*own, self.clipping.option] if self.clipping and self.clipping.usual else own

    def own_values(self, rule: Settings) -> dict[str, Any]:
        """Return the hyperparameters with which its user runs it, if they are in range."""
        builder, specs = self._builder, hyperparameters_of(rule)
        values = builder.constructor.own_values if builder.constructor else {}
        values.update({o.name: builder.given[self.argument_of[o]] for o in self.standing})
        usual = {**defaults_in(builder.parameters), **builder.given}
        values.update({x: usual[name] for name, x in self._more_arguments(self.standing).items()})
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
        if not (self._builder.constructor and issubclass(self._rule, Rule)):
            return {}
        given = self._builder.constructor.given
        known = {
            *map(self._spelling.name_of, self.absent),
            *self.argument_of.values(),
            *self._more_arguments(self.argument_of),
            *(name for name, on in self._rule.switches.items() if given.get(name) == on),
            *(name for mode in self._builder.api.modes for name in mode.arguments),
        }
        return {name: value for name, value in given.items() if name not in known}

    @property
    def untried(self) -> list[str]:
        """The constructor's arguments that no case passes."""
        builder = self._builder
        tried = {
            *("params", "name", *builder.given, *self.decay_switch),
            *map(self.argument_of.get, self.optional),
            *self._more_arguments(self.argument_of),
            *(builder.constructor.match if builder.constructor else ()),
            *(name for mode in builder.api.modes for name in mode.arguments),
        }
        return [
            name
            for name, p in builder.parameters.items()
            if name not in tried and p.default is not p.empty
        ]
