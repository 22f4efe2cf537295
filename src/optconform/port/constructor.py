"""Call a bare optimizer class with a rule's hyperparameters, by the names of its arguments."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import re
from numbers import Real
from typing import Any, Container, Iterable, Iterator, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import hyperparameter, hyperparameters_of
from optconform.reference.options import options_for, with_options
from optconform.reference.settings import Settings

from ..errors import TargetError
from ..spelling import (
    COMPUTING,
    USUAL_NAMES,
    Holder,
    Spelling,
    defaults_in,
    is_learning_rate,
    is_on,
    normalized,
    parameters_of,
    required_by,
    takes_global_step,
    takes_weights_as,
)


class UnmatchedArguments(TargetError, ValueError):
    """A class's arguments do not fit a rule. It names those that are `required` and unmatched."""

    def __init__(self, message: str, required: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.required = required


class _NoGlobalStep(int):
    """Stands in for the global step in an optimizer that is built only to be looked at."""

    def __repr__(self) -> str:
        return "<global step>"


class Constructor:
    """A `build` function for a class. `fixed` arguments go to the class as they are.

    The exception is one that holds a hyperparameter which every optimizer has, such as the learning
    rate. The checks vary that too, and its fixed value is among the `own_values`.
    """

    def __init__(
        self,
        factory: Any,
        rule: type[Settings],
        fixed: Mapping[str, Any],
        asked: Mapping[str, Any] | None = None,
        renamed: Mapping[str, str] | None = None,
    ) -> None:
        self.factory, self.rule, self.fixed = factory, rule, dict(fixed)
        # Those of the fixed arguments that its user gave, and not the suite.
        self.asked = asked or {}
        self.parameters = parameters_of(factory)
        self.takes_parameters = bool(takes_weights_as(factory))
        self.name = str(getattr(factory, "__name__", "optimizer"))
        # The arguments that take hyperparameters.
        self.match: dict[str, Holder] = {}
        spelling, problems = Spelling.of(rule, factory), []
        spelling.renamed = renamed or {}
        for field, spec in hyperparameters_of(rule).items():
            found = spelling.holders(field, but=self.fixed)
            if not found and not spec.optional:
                found = spelling.holders(field)
                problems += [
                    f"{name}={self.fixed[name]!r} is not a value for {' and '.join(fields)}"
                    for name, fields, _ in found
                    if not _numbers(Holder(name, fields), self.fixed[name])
                ]
            found = [each for each in found if len(each.settings) == len(found[0].settings)]
            if len(found) == 1:
                self.match[found[0].name] = found[0]
            elif found:
                names = " or ".join(each.name for each in found)
                problems.append(f"{field} is ambiguous: it could be {names}")
            elif not spec.optional:
                problems.append(f"no argument looks like {field}")
        required = [name for name in required_by(factory) if name not in (*self.match, *fixed)]
        problems += [f"nothing matches the required argument {name}" for name in required]
        if problems:
            raise UnmatchedArguments(self._advice(list(dict.fromkeys(problems))), required)

    def __call__(self, h: Any, **more: Any) -> Any:
        return self.build_with({**self.arguments(h), **more})

    def build_with(self, arguments: Mapping[str, Any]) -> Any:
        """Do what a `build` function does, with just these arguments."""
        call = functools.partial(self.factory, **arguments)
        return call if self.takes_parameters else call()

    def global_step(self, h: Any) -> dict[str, Any]:
        """Return the adapter's step counter as an argument, for a class that requires one."""
        is_needed = takes_global_step(self.factory) and "global_step" not in self.fixed
        return {"global_step": getattr(h, "global_step", _NoGlobalStep)()} if is_needed else {}

    def arguments(self, h: Any) -> dict[str, Any]:
        """Return the keyword arguments for these hyperparameters."""
        arguments = {**self.fixed, **self.global_step(h)}
        for name, holder in self.match.items():
            values = {field: getattr(h, field) for field in holder.settings}
            if values[holder.settings[0]] is not None:
                arguments[name] = holder.write(values)
        # Without a rule, defaults are left out: a class need not accept every argument of its
        # parents.
        return {
            name: x
            for name, x in arguments.items()
            if issubclass(self.rule, Rule)
            or name in self.fixed
            or is_learning_rate(name)
            or not (isinstance(x, (Real, tuple)) and x == self.parameters[name].default)
        }

    @classmethod
    def without_rule(cls, factory: Any, given: Mapping[str, Any]) -> Constructor:
        """Match a class to settings that are read off its own signature."""
        fixed = steady_arguments(factory, given)
        return cls(factory, settings_of(factory, fixed), fixed)

    @property
    def own_values(self) -> dict[str, Any]:
        """The hyperparameters with which its user runs it: as given, or else at its defaults."""
        values = {**defaults_in(self.parameters), **self.fixed}
        return {
            n: x
            for name, held in self.match.items()
            for n, x in _numbers(held, values[name]).items()
        }

    @property
    def given(self) -> dict[str, Any]:
        """The fixed arguments that it could do without, those of a `functools.partial` too."""
        every = {**getattr(self.factory, "keywords", {}), **self.fixed}
        needed = (*self.match, *required_by(getattr(self.factory, "func", self.factory)))
        return {name: value for name, value in every.items() if name not in needed}

    def without(self, names: Container[str]) -> Constructor:
        """Return the same constructor without these of the user's arguments."""

        def others(arguments: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in arguments.items() if name not in names}

        factory = self.factory
        if isinstance(factory, functools.partial):
            factory = functools.partial(factory.func, *factory.args, **others(factory.keywords))
        return Constructor(factory, self.rule, others(self.fixed))

    def called(self, arguments: Iterable[str]) -> str:
        """Spell a call with these arguments."""
        return f"{self.name}({', '.join([*['params'] * self.takes_parameters, *arguments])})"

    def spelled(self, more: Mapping[str, str]) -> list[str]:
        """Spell each argument as source code. `more` maps further arguments to their fields."""
        arguments = []
        match = {**self.match, **{name: Holder(name, (field,)) for name, field in more.items()}}
        for name, fields, is_negated in match.values():
            value = ("-" if is_negated else "") + ", ".join(f"h.{field}" for field in fields)
            arguments.append(f"{name}=({value})" if len(fields) > 1 else f"{name}={value}")
        return arguments + [f"{name}={x!r}" for name, x in self.fixed.items() if name not in match]

    def _advice(self, problems: list[str]) -> str:
        """Return a message that shows the `Implementation` to write instead."""
        matched = {field for holder in self.match.values() for field in holder.settings}
        unmatched = [
            f"<argument>=h.{field}"
            for field, spec in hyperparameters_of(self.rule).items()
            if field not in matched and not spec.optional
        ]
        call = self.called(self.spelled({}) + unmatched)
        built_in = self.rule.__module__.startswith("optconform.")
        return (
            f"cannot match the arguments of {self.name} to {self.rule.__name__}: "
            f"{'; '.join(problems)}.\n"
            "Fix an argument with --arg NAME=VALUE, or complete this and check it instead:\n\n"
            "    from optconform import Implementation, reference\n\n"
            "    port = Implementation(\n"
            f"        rule={'reference.' * built_in}{self.rule.__name__},\n"
            f"        build=lambda h: {'lambda params: ' * self.takes_parameters}{call},\n"
            "    )"
        )


def _numbers(holder: Holder, value: Any) -> dict[str, Any]:
    """Return the settings in a value if all are numbers.

    In a tuple, None leaves one to the class.
    """
    values = holder.read(value) if isinstance(value, (Real, tuple, list)) else {}
    found = {name: x for name, x in values.items() if x is not None}
    return found if all(isinstance(x, Real) for x in found.values()) else {}


def fixed_arguments(
    factory: Any,
    rule: type[Rule],
    given: Mapping[str, Any],
    *,
    switches: bool = True,
    foreign: bool = False,
) -> Iterator[dict[str, Any]]:
    """Yield the arguments that a bare class gets in every case, and then fallbacks.

    The rule's `switches` select it in a class that offers several. Options that the class has on
    by default stay on, and the `foreign` ones, which make another rule of it, only if asked.
    """
    spelling, defaults = Spelling.of(rule, factory), defaults_in(parameters_of(factory))
    fixed = {}
    for option in options_for(rule):
        is_kept = option.mixin and (foreign or option.name not in rule.foreign_options)
        for name in [*spelling.arguments_of(option)][:1] if is_kept else ():
            if is_on(defaults[name]):
                fixed[name] = defaults[name]
            elif option.is_number and name in required_by(factory):
                fixed[name] = getattr(with_options(rule(), [option]), option.name)
    fixed.update({name: on for name, on in rule.switches.items() if switches and name in defaults})
    fixed.update(given)
    yield fixed
    # A class may take an optional hyperparameter, and refuse any value but its default.
    optional = [name for name, spec in hyperparameters_of(rule).items() if spec.optional]
    names = [holder.name for each in optional for holder in spelling.holders(each, but=fixed)]
    own = {name: defaults[name] for name in names if isinstance(defaults[name], (int, float))}
    for name, value in own.items():
        yield {**fixed, name: value}
    if len(own) > 1:
        yield {**fixed, **own}


# For a class that requires a learning rate.
_USUAL_RATE = 0.01
# Values for an argument that defaults to None. The first pattern that matches its name counts.
_BY_MEANING = {
    # The planned length of a run must not end before any case does.
    "(total|max|train|training)_(step|iter)|num_iter": 2000,
    "warm.?up|(^|_)(steps|freq|frequency|period|interval)$": 3,
    "momentum|beta\\d?$": 0.75,
    "clip|max.*norm|scale_factor": 1.25,
    "weight_decay$": 0.125,
    "(^|_)eps(ilon)?\\d?$": 2.0**-10,
}
_BY_ANNOTATION = {"float": 0.125, "int": 3, "bool": True}
# A list of weights to leave out, which matches the names that trials give them.
_EXCLUDED = ("kernel",)


def settings_of(factory: Any, given: Mapping[str, Any]) -> type[Settings]:
    """Make a `Settings` class with a field for each argument that can be varied and is not `given`.

    Its probes are the default and one other value.
    """
    parameters = {n: p for n, p in parameters_of(factory).items() if normalized(n) not in COMPUTING}
    fields = {"learning_rate": _rate(parameters, given)}
    arguments = {}
    for name, parameter in parameters.items():
        if name not in given and not is_learning_rate(name):
            for field, value in _values_in(name, parameter.default):
                # `beta3` beside `betas` is no part of it, and an underscore keeps it apart.
                is_taken = field in fields or hasattr(Settings, field)
                field += "_" if is_taken or _is_apart(name, parameters) else ""
                probes = value, _another(value, parameter)
                if probes[1] is not None:
                    fields[field] = hyperparameter(
                        value, probes=probes, aliases=[name], optional=True
                    )
                    arguments[field] = name
    spelling = Spelling.of(_settings(fields), factory)
    unclear = {
        n for field, n in arguments.items() if [x.name for x in spelling.holders(field)] != [n]
    }
    return _settings({name: x for name, x in fields.items() if arguments.get(name) not in unclear})


def steady_arguments(factory: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Add a seed where none is given, and no learning rate where the class chooses its own."""
    unset = [name for name, p in parameters_of(factory).items() if p.default is None]
    return {
        **{name: 0 for name in unset if name == "seed"},
        **dict.fromkeys(filter(is_learning_rate, unset)),
        **given,
    }


def _settings(fields: Mapping[str, Any]) -> type[Settings]:
    specs = [
        (name, Any, dataclasses.field(default=x.default, metadata=x.metadata))
        for name, x in fields.items()
    ]
    return dataclasses.make_dataclass("Settings", specs, bases=(Settings,), frozen=True)


def _rate(parameters: Mapping[str, inspect.Parameter], given: Mapping[str, Any]) -> Any:
    """Return the field for the learning rate, which is optional if the class chooses its own."""
    value = next(
        (given.get(n, p.default) for n, p in parameters.items() if is_learning_rate(n)), None
    )
    rate = float(value) if isinstance(value, Real) else _USUAL_RATE
    is_own = value is None or (callable(value) and value is not inspect.Parameter.empty)
    return hyperparameter(rate, probes=(rate, rate / 2, rate / 8), optional=is_own)


def _values_in(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the numbers in a default under their usual names, which two classes can then share.

    An argument that is unset, or an empty list, yields None.
    """
    usual = (
        x for x, names in USUAL_NAMES.items() if normalized(name) in map(normalized, (x, *names))
    )
    field = next(usual, re.sub(r"^b(eta_)?(\d)$", r"beta\2", name))
    if field == "lr_multiplier" or field.startswith("_"):
        return
    if _is_number(value):
        yield field, value
    elif isinstance(value, float) and _is_number(-value):
        # A `Holder` puts the minus back.
        yield field, -value
    elif value is None or (isinstance(value, (tuple, list)) and not value):
        yield field, None
    elif isinstance(value, (tuple, list)) and 1 < len(value) < 10 and all(map(_is_number, value)):
        yield from ((f"{re.sub('s$', '', field)}{i}", x) for i, x in enumerate(value, 1))


def _is_apart(name: str, parameters: Mapping[str, inspect.Parameter]) -> bool:
    """Whether a numbered argument stands beside a tuple of the same name, as `beta3` by `betas`."""
    tuples = [other for other, p in parameters.items() if isinstance(p.default, tuple)]
    return name[-1].isdigit() and any(
        normalized(x).startswith(normalized(name)[:-1]) for x in tuples
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and 0 <= value < math.inf


def _first_value(parameter: inspect.Parameter) -> Any:
    """Return a value for an unset argument, from its usual meaning or its annotation, if any."""
    name, annotation = parameter.name.lower(), str(parameter.annotation).lower()
    types = set(re.findall(r"\w+", annotation))
    if re.search("exclude|no_decay|no_weight_decay", name):
        return None if "callable" in types and "str" not in types else list(_EXCLUDED)
    if types & {"list", "tuple", "sequence", "dict", "iterable"}:
        return None
    by_type = (x for kind, x in _BY_ANNOTATION.items() if kind in types)
    by_name = (x for words, x in _BY_MEANING.items() if re.search(words, name))
    typed, named = next(by_type, None), next(by_name, None)
    return named if typed is None or type(named) is type(typed) else typed


def _another(value: Any, parameter: inspect.Parameter) -> Any:
    """Return another value, at which the setting shows within a short run."""
    if value is None:
        return _first_value(parameter)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int) and (value or parameter.annotation in (int, "int")):
        # A warm-up or a period then ends within the run. A small number may be the least that
        # works.
        return 3 if value > 5 else value + 1
    if not value:
        return 0.125
    if 0 < value < 1e-4:
        return 2.0**-10
    # Half of 1 would not do: at 0.5, a share and its complement are equal.
    return 0.75 if 0.8 < value <= 1 else value / 2
