"""Turn a bare optimizer class into an `Implementation`, by the names of its arguments."""

from __future__ import annotations

import functools
import inspect
from typing import Any, Callable, Mapping

from optconform._contract import Implementation
from optconform.conformance.harness.outcomes import TargetError
from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of

_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_BETAS = ("beta1", "beta2")


class Constructor:
    """A `build` function for a class. `fixed` arguments go to the class as they are."""

    def __init__(self, factory: Any, rule: type[Rule], fixed: Mapping[str, Any]) -> None:
        self.factory, self.rule, self.fixed = factory, rule, dict(fixed)
        parameters = parameters_of(factory)
        self.takes_parameters = list(parameters)[:1] == ["params"]
        free = [name for name in parameters if name not in fixed and name != "params"]
        # From each argument to the hyperparameters that it takes: one, or a tuple of several.
        self.match: dict[str, tuple[str, ...]] = {}
        problems = []
        for field, spec in hyperparameters_of(rule).items():
            spellings = {_plain(name) for name in (field, *spec.aliases)}
            found = [name for name in free if _plain(name) in spellings]
            if field in _BETAS and "betas" in free and not found:
                self.match["betas"] = _BETAS
            elif len(found) == 1:
                self.match[found[0]] = (field,)
            elif found:
                problems.append(f"{field} is ambiguous: it could be {' or '.join(found)}")
            elif not spec.optional:
                problems.append(f"no argument looks like {field}")
        problems += [
            f"nothing matches the required argument {name}"
            for name in free
            if name not in self.match and parameters[name].default is inspect.Parameter.empty
        ]
        if problems:
            raise TargetError(self._advice(problems))

    def __call__(self, h: Any) -> Any:
        if self.takes_parameters:
            return functools.partial(self.factory, **self.arguments(h))
        return self.factory(**self.arguments(h))

    def arguments(self, h: Any) -> dict[str, Any]:
        arguments = dict(self.fixed)
        for name, fields in self.match.items():
            values = tuple(getattr(h, field) for field in fields)
            if values[0] is not None:
                arguments[name] = values if len(values) > 1 else values[0]
        return arguments

    def __str__(self) -> str:
        return f"{self._name}({', '.join(self._spelled())})"

    @property
    def _name(self) -> str:
        return str(getattr(self.factory, "__name__", "optimizer"))

    def _spelled(self) -> list[str]:
        arguments = ["params"] * self.takes_parameters
        for name, fields in self.match.items():
            value = ", ".join(f"h.{field}" for field in fields)
            arguments.append(f"{name}=({value})" if len(fields) > 1 else f"{name}={value}")
        return arguments + [f"{name}={value!r}" for name, value in self.fixed.items()]

    def _advice(self, problems: list[str]) -> str:
        matched = {field for fields in self.match.values() for field in fields}
        unmatched = [
            f"<argument>=h.{field}"
            for field, spec in hyperparameters_of(self.rule).items()
            if field not in matched and not spec.optional
        ]
        call = f"{self._name}({', '.join(self._spelled() + unmatched)})"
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


def implementation_of(factory: Any, rule: type[Rule], fixed: Mapping[str, Any]) -> Implementation:
    """A flag named after the rule, such as `amsgrad`, is switched on."""
    flag = rule.__name__.lower()
    switch = {flag: True} if flag in parameters_of(factory) else {}
    return Implementation(rule, Constructor(factory, rule, {**switch, **fixed}))


def parameters_of(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """A class that takes only `**kwargs` for its hyperparameters has those of its parent."""
    if not inspect.isclass(factory):
        return _named(inspect.signature(factory))
    found: dict[str, inspect.Parameter] = {}
    for base in factory.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        signature = inspect.signature(functools.partial(vars(base)["__init__"], None))
        # A parent's required arguments are the child's business, unless the child forwards all.
        inherited = {
            name: parameter.replace(default=None) if found else parameter
            for name, parameter in _named(signature).items()
        }
        found = {**inherited, **found}
        forwards = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
        if not forwards or any(_plain(name).startswith(("beta", "b1")) for name in found):
            break
    return found


def _named(signature: inspect.Signature) -> dict[str, inspect.Parameter]:
    return {name: p for name, p in signature.parameters.items() if p.kind in _NAMED}


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
