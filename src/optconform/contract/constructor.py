"""Call a bare optimizer class with a rule's hyperparameters, by the names of its arguments."""

from __future__ import annotations

import functools
from numbers import Real
from typing import Any, Container, Iterable, Mapping, Sequence

from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of
from optconform.reference.settings import Settings

from .signature import settings_of, steady_arguments
from .spelling import VARIABLES, Holder, Spelling, is_rate, parameters_of, required_by, signatures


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

    def __init__(self, factory: Any, rule: type[Settings], fixed: Mapping[str, Any]) -> None:
        self.factory, self.rule, self.fixed = factory, rule, dict(fixed)
        firsts = [name for layer in signatures(factory) for name in [*layer][:1]]
        self.parameters = parameters_of(factory)
        self.takes_parameters = any(name in VARIABLES for name in firsts)
        # The arguments that take hyperparameters.
        self.match: dict[str, Holder] = {}
        spelling, problems = Spelling.of(rule, factory), []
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
        call = functools.partial(self.factory, **{**self.arguments(h), **more})
        return call if self.takes_parameters else call()

    def arguments(self, h: Any) -> dict[str, Any]:
        arguments = dict(self.fixed)
        for name, holder in self.match.items():
            values = {field: getattr(h, field) for field in holder.settings}
            if values[holder.settings[0]] is not None:
                arguments[name] = holder.write(values)
        if issubclass(self.rule, Rule):
            return arguments
        # A class need not accept every argument that its parents do, and so gets no needless one.
        return {
            n: x for n, x in arguments.items() if n in self.fixed or not self._is_needless(n, x)
        }

    def _is_needless(self, name: str, value: Any) -> bool:
        is_default = isinstance(value, (Real, tuple)) and value == self.parameters[name].default
        return is_default and not is_rate(name)

    @classmethod
    def without_rule(cls, factory: Any, given: Mapping[str, Any]) -> Constructor:
        fixed = steady_arguments(factory, given)
        return cls(factory, settings_of(factory, fixed), fixed)

    @property
    def own_values(self) -> dict[str, Any]:
        """The hyperparameters with which its user runs it: as given, or else at its defaults."""
        found, parameters = {}, self.parameters
        for name, holder in self.match.items():
            found.update(_numbers(holder, self.fixed.get(name, parameters[name].default)))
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

    def __str__(self) -> str:
        return self.spelled({})

    def spelled(self, more: Mapping[str, str]) -> str:
        """The call, in which `more` arguments take the fields of these names."""
        return self.called(self._spelled(more))

    def called(self, arguments: Iterable[str]) -> str:
        return f"{self._name}({', '.join([*['params'] * self.takes_parameters, *arguments])})"

    @property
    def _name(self) -> str:
        return str(getattr(self.factory, "__name__", "optimizer"))

    def _spelled(self, more: Mapping[str, str]) -> list[str]:
        arguments = []
        match = {**self.match, **{name: Holder(name, (field,)) for name, field in more.items()}}
        for name, fields, is_negated in match.values():
            value = "-" * is_negated + ", ".join(f"h.{field}" for field in fields)
            arguments.append(f"{name}=({value})" if len(fields) > 1 else f"{name}={value}")
        return arguments + [f"{name}={x!r}" for name, x in self.fixed.items() if name not in match]

    def _advice(self, problems: list[str]) -> str:
        matched = {field for holder in self.match.values() for field in holder.settings}
        unmatched = [
            f"<argument>=h.{field}"
            for field, spec in hyperparameters_of(self.rule).items()
            if field not in matched and not spec.optional
        ]
        call = self.called(self._spelled({}) + unmatched)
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


def _numbers(holder: Holder, value: Any) -> dict[str, Any]:
    """Nothing unless all are numbers. In a tuple, None leaves one of them to the class."""
    values = holder.read(value) if isinstance(value, (Real, tuple, list)) else {}
    found = {name: x for name, x in values.items() if x is not None}
    return found if all(isinstance(x, Real) for x in found.values()) else {}
