"""From the targets and options on a command line to the ports that they name."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, replace
from typing import Any, Sequence

from optconform import Implementation
from optconform.contract.constructor import Constructor, UnmatchedArguments

from ..analysis.comparison import agrees
from ..analysis.errors import TargetError
from ..analysis.variants import candidates
from .port import Port
from .registry import RULES, find_rule, find_target


@dataclass(frozen=True)
class Selection:
    """The options that apply to every target, as they were typed."""

    rule: str | None = None
    arguments: Sequence[str] = ()
    variants: Sequence[str] = ()
    unsupported: Sequence[str] = ()

    @classmethod
    def of(cls, options: Any) -> Selection:
        return cls(
            options.impl_rule, options.impl_arg, options.impl_variant, options.impl_unsupported
        )


def load_ports(targets: Sequence[str], selection: Selection) -> list[Port]:
    ports = [port for target in dict.fromkeys(targets) for port in _load(target, selection)]
    taken: set[str] = set()
    for port in ports:
        while port.name in taken:
            port.name = port.name.replace("/", "+/")
        taken.add(port.name)
    return ports


def assignments(texts: Sequence[str]) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is a Python literal if it reads as one, and otherwise text."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.isidentifier():
            raise TargetError(f"expected NAME=VALUE, not {text!r}")
        try:
            found[name] = ast.literal_eval(value)
        except (ValueError, SyntaxError):
            found[name] = {"true": True, "false": False}.get(value, value)
    return found


def _load(target: str, selection: Selection) -> list[Port]:
    rule = find_rule(selection.rule) if selection.rule else None
    fixed = assignments(selection.arguments)
    found = find_target(target)
    listed = list(found) if isinstance(found, (list, tuple)) else [found]
    if listed and all(isinstance(item, Implementation) for item in listed):
        if fixed:
            raise TargetError(f"--arg is for a bare class, and {target} builds its own optimizer")
        chosen = [item for item in listed if not rule or item.rule.__name__ == rule.__name__]
        if not chosen:
            offered = ", ".join(dict.fromkeys(item.rule.__name__.lower() for item in listed))
            raise TargetError(f"{target} has no {selection.rule}; it has {offered}")
    elif not callable(found):
        raise TargetError(f"{target} is no optimizer class or Implementation: it is {found!r:.60}")
    else:
        _require_optimizer_class(target, found)
        try:
            bare = (
                Implementation.from_class(found, rule, arguments=fixed)
                if rule
                else _identify(target, found, fixed)
            )
        except UnmatchedArguments as error:
            raise TargetError(str(error)) from None
        return [_port(target, _configure(bare, selection), str(bare.build))]
    return [_port(target, _configure(item, selection)) for item in chosen]


def _require_optimizer_class(target: str, found: Any) -> None:
    if isinstance(found, type) and not any(hasattr(found, m) for m in ("apply_gradients", "step")):
        raise TargetError(f"{target} is no optimizer: it has no apply_gradients or step method")


def _port(target: str, implementation: Implementation, built_as: str | None = None) -> Port:
    name = implementation.name or target.rpartition(":")[2]
    # Names go into test ids, where -k must be able to spell them.
    return Port(implementation, re.sub(r"[^\w.+-]+", "_", name), target, built_as)


def _configure(implementation: Implementation, selection: Selection) -> Implementation:
    declined = {}
    for text in selection.unsupported:
        words, _, reason = text.partition("=")
        declined[words] = reason or f"{words}, on the command line"
    try:
        return replace(
            implementation,
            variants={**implementation.variants, **assignments(selection.variants)},
            unsupported={**implementation.unsupported, **declined},
        )
    except ValueError as error:
        raise TargetError(str(error)) from error


def _identify(target: str, factory: Any, fixed: dict[str, Any]) -> Implementation:
    """The rule that the class follows with its default flags, or else the nearest."""
    ports, errors = [], []
    for rule in RULES.values():
        try:
            port = _port(target, Implementation(rule, Constructor(factory, rule, fixed)))
        except (TargetError, UnmatchedArguments) as error:
            errors.append(error)
            continue
        recording = port.variants.probe("dense")
        choices = candidates(port.rule, "dense", {})
        if recording and any(agrees(recording, replace(port.rule, **c)) for c in choices):
            return port.implementation
        ports.append(port)
    if not ports:
        # A failure to construct says more than a failure to match some other rule.
        raise next((error for error in errors if error.__cause__), errors[0])
    return min(ports, key=_remoteness).implementation


def _remoteness(port: Port) -> float:
    found = port.variants.fit("dense")
    return found.distance if found else float("inf")
