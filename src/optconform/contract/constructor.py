"""Call a bare optimizer class with a rule's hyperparameters, by the names of its arguments."""

from __future__ import annotations

import functools
import inspect
from numbers import Real
from typing import Any, Callable, Container, Iterator, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of
from optconform.reference.options import options_for, with_options

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_VARIABLES = ("params", "parameters")


class UnmatchedArguments(ValueError):
    """The message says which, and how to write the `Implementation` instead."""

    def __init__(self, message: str, required: Sequence[str]) -> None:
        super().__init__(message)
        self.required = required


class Constructor:
    """A `build` function for a class. `fixed` arguments go to the class as they are.

    The exception is one that holds a hyperparameter which every port has, such as the rate. The
    checks vary that too, and its fixed value is among the `own_values`.
    """

    def __init__(self, factory: Any, rule: type[Rule], fixed: Mapping[str, Any]) -> None:
        self.factory, self.rule, self.fixed = factory, rule, dict(fixed)
        layers = list(_signatures(factory))
        self.takes_parameters = any(name in _VARIABLES for layer in layers for name in [*layer][:1])
        # From each argument to the hyperparameters that it takes: one, or a tuple of several.
        self.match: dict[str, tuple[str, ...]] = {}
        self._defaults = {name: p.default for name, p in parameters_of(factory).items()}
        problems = []
        for field, spec in hyperparameters_of(rule).items():
            found = self._first_match(layers, field, but=self.fixed)
            if not found and not spec.optional:
                found = self._first_match(layers, field, but=())
                problems += [
                    f"{name}={self.fixed[name]!r} is not a value for {' and '.join(fields)}"
                    for name, fields in found.items()
                    if not _numbers(self.fixed[name], len(fields))
                ]
            if len(found) == 1:
                self.match.update(found)
            elif found:
                problems.append(f"{field} is ambiguous: it could be {' or '.join(found)}")
            elif not spec.optional:
                problems.append(f"no argument looks like {field}")
        required = [name for name in required_by(factory) if name not in (*self.match, *fixed)]
        problems += [f"nothing matches the required argument {name}" for name in required]
        if problems:
            raise UnmatchedArguments(self._advice(list(dict.fromkeys(problems))), required)

    @classmethod
    def selecting(cls, factory: Any, rule: type[Rule], fixed: Mapping[str, Any]) -> Constructor:
        """With those of the rule's switches that the class has, and its standing options."""
        offered = parameters_of(factory)
        switches = {name: value for name, value in rule.switches.items() if name in offered}
        standing = on_by_default(factory, rule, but=rule.foreign_options)
        return cls(factory, rule, {**standing, **switches, **fixed})

    def _first_match(
        self, layers: list[dict[str, Any]], field: str, but: Container[str]
    ) -> dict[str, tuple[str, ...]]:
        """A class's own arguments hide those of its parents."""
        spellings, family = spellings_of(field, self.rule), _family_of(field, self.rule)
        for name, default in self._defaults.items():
            # Adafactor's `eps` is one number in some classes, and both of its epsilons in others.
            is_family = isinstance(default, tuple) and len(default) == len(family)
            if is_family and any(plain(name) in spellings_of(each, self.rule) for each in family):
                spellings[plain(name)] = family
        for layer in layers:
            found = [name for name in layer if plain(name) in spellings and name not in but]
            if found:
                # An argument for this field alone wins over one that it would share.
                found = [name for name in found if len(spellings[plain(name)]) == 1] or found
                return {name: spellings[plain(name)] for name in found}
        return {}

    def __call__(self, h: Any, **more: Any) -> Any:
        call = functools.partial(self.factory, **{**self.arguments(h), **more})
        return call if self.takes_parameters else call()

    def arguments(self, h: Any) -> dict[str, Any]:
        arguments = dict(self.fixed)
        for name, fields in self.match.items():
            values = tuple(getattr(h, field) for field in fields)
            if values[0] is not None:
                value = values if len(values) > 1 else values[0]
                arguments[name] = -values[0] if self.is_negated(name) else value
        return arguments

    @property
    def own_values(self) -> dict[str, Any]:
        """The hyperparameters with which its user runs it: as given, or else at its defaults."""
        found = {}
        for name, fields in self.match.items():
            values = _numbers(self.fixed.get(name, self._defaults[name]), len(fields))
            for field, value in zip(fields, values):
                if value is not None:
                    found[field] = -value if self.is_negated(name) else value
        return found

    @property
    def given(self) -> dict[str, Any]:
        """The fixed arguments that it could do without, those of a `functools.partial` too."""
        every = {**getattr(self.factory, "keywords", {}), **self.fixed}
        needed = (*self.match, *required_by(getattr(self.factory, "func", self.factory)))
        return {name: value for name, value in every.items() if name not in needed}

    def without(self, names: Container[str]) -> Constructor:
        def others(arguments: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in arguments.items() if name not in names}

        factory = self.factory
        if isinstance(factory, functools.partial):
            factory = functools.partial(factory.func, *factory.args, **others(factory.keywords))
        return Constructor(factory, self.rule, others(self.fixed))

    def is_negated(self, name: str) -> bool:
        """No hyperparameter is negative, so an argument that is must be one with a minus."""
        default = self._defaults[name]
        return name in self.match and isinstance(default, float) and default < 0

    def __str__(self) -> str:
        return self.spelled({})

    def spelled(self, more: Mapping[str, str]) -> str:
        """The call, in which `more` arguments take the fields of these names."""
        return f"{self._name}({', '.join(self._spelled(more))})"

    @property
    def _name(self) -> str:
        return str(getattr(self.factory, "__name__", "optimizer"))

    def _spelled(self, more: Mapping[str, str]) -> list[str]:
        arguments = ["params"] * self.takes_parameters
        match = {**self.match, **{name: (field,) for name, field in more.items()}}
        for name, fields in match.items():
            value = "-" * self.is_negated(name) + ", ".join(f"h.{field}" for field in fields)
            arguments.append(f"{name}=({value})" if len(fields) > 1 else f"{name}={value}")
        return arguments + [f"{name}={x!r}" for name, x in self.fixed.items() if name not in match]

    def _advice(self, problems: list[str]) -> str:
        matched = {field for fields in self.match.values() for field in fields}
        unmatched = [
            f"<argument>=h.{field}"
            for field, spec in hyperparameters_of(self.rule).items()
            if field not in matched and not spec.optional
        ]
        call = f"{self._name}({', '.join(self._spelled({}) + unmatched)})"
        built_in = self.rule.__module__.startswith("optconform.")
        return (
            f"cannot match the arguments of {self._name} to {self.rule.__name__}: "
            f"{'; '.join(problems)}.\n"
            "Fix an argument with --arg NAME=VALUE, or complete this and check it instead:\n\n"
            "    from optconform import Implementation, reference\n\n"
            "    port = Implementation(\n"
            f"        rule={'reference.' * built_in}{self.rule.__name__},\n"
            f"        build=lambda h: {'lambda params: ' * self.takes_parameters}{call},\n"
            "    )"
        )


def parameters_of(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The arguments that `factory` takes by name, with those that it hands to its parents."""
    found: dict[str, inspect.Parameter] = {}
    for layer in _signatures(factory):
        found.update({name: p for name, p in layer.items() if name not in found})
    return found


def on_by_default(factory: Any, rule: type[Rule], but: Sequence[str] = ()) -> dict[str, Any]:
    """The arguments for shared options that a class has on by default, or that it requires."""
    options = [o for o in options_for(rule) if o.mixin and o.name not in but]
    spelled = {plain(name): option for option in options for name in option.spellings}
    parameters = parameters_of(factory).items()
    on = {n: p.default for n, p in parameters if plain(n) in spelled and is_on(p.default)}
    for name in required_by(factory):
        option = spelled.get(plain(name))
        if option and option.is_number:
            on[name] = getattr(with_options(rule(), [option]), option.name)
    return on


def required_by(factory: Any) -> list[str]:
    """What a class's parents require is the class's own affair."""
    own = next(filter(None, _signatures(factory)), {})
    return [name for name, p in own.items() if p.default is p.empty and name not in _VARIABLES]


def _numbers(value: Any, count: int) -> Sequence[Any]:
    """So many numbers, or nothing. In a tuple, None leaves one of them to the class."""
    if count == 1 or not isinstance(value, (tuple, list)):
        return [value] if count == 1 and isinstance(value, Real) else []
    fits = len(value) == count and all(x is None or isinstance(x, Real) for x in value)
    return value if fits else []


def is_on(value: Any) -> bool:
    return isinstance(value, (bool, int, float)) and bool(value)


def plain(name: str) -> str:
    return name.replace("_", "").lower()


def _signatures(factory: Callable[..., Any]) -> Iterator[dict[str, inspect.Parameter]]:
    """A class's named arguments, then its parents' for as long as `**kwargs` can reach them."""
    functions = [factory]
    if inspect.isclass(factory):
        own = [base for base in factory.__mro__[:-1] if "__init__" in vars(base)]
        functions = [functools.partial(vars(base)["__init__"], None) for base in own]
    for function in functions:
        parameters = inspect.signature(function).parameters
        yield {name: p for name, p in parameters.items() if p.kind in _NAMED}
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            return


def spellings_of(field: str, rule: Any) -> dict[str, tuple[str, ...]]:
    """From each `plain` name for a hyperparameter to all that an argument so called holds.

    Numbered fields can share one argument in the plural, as beta1 and beta2 do in betas.
    """
    family, aliases = _family_of(field, rule), hyperparameters_of(rule)[field].aliases
    shared = {plain(f"{field[:-1]}s"): family} if family else {}
    return {**shared, **{plain(name): (field,) for name in (field, *aliases)}}


def _family_of(field: str, rule: Any) -> tuple[str, ...]:
    numbered = [name for name in hyperparameters_of(rule) if name[-1].isdigit()]
    family = tuple(sorted(name for name in numbered if name[:-1] == field[:-1]))
    return family if field in family and len(family) > 1 else ()
