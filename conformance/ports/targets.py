"""From the targets and options on a command line to the ports that they name."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any, Sequence

from optconform import Implementation
from optconform.contract.constructor import UnmatchedArguments
from optconform.reference import Rule

from ..analysis.errors import TargetError
from .builder import require_api
from .port import Port
from .recognition import recognise
from .registry import find_rule, find_target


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
    # Under `-W error`, a framework's own deprecations would stop its import.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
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
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            found[name] = {"true": True, "false": False}.get(value, value)
    return found


def _load(target: str, selection: Selection) -> list[Port]:
    rule = find_rule(selection.rule) if selection.rule else None
    fixed = assignments(selection.arguments)
    found = find_target(target)
    listed = list(found) if isinstance(found, (list, tuple)) else [found]
    if not (listed and all(isinstance(item, Implementation) for item in listed)):
        bare = _bare(target, found, rule, fixed)
        return [_port(target, _configure(bare, selection), str(bare.build))]
    if fixed:
        raise TargetError(f"--arg is for a bare class, and {target} builds its own optimizer")
    chosen = [item for item in listed if not rule or item.rule.__name__ == rule.__name__]
    if not chosen:
        offered = ", ".join(dict.fromkeys(item.rule.__name__.lower() for item in listed))
        raise TargetError(f"{target} has no {selection.rule}; it has {offered}")
    return [_port(target, _configure(item, selection)) for item in chosen]


def _bare(
    target: str, found: Any, rule: type[Rule] | None, fixed: dict[str, Any]
) -> Implementation:
    if not callable(found):
        raise TargetError(f"{target} is no optimizer class or Implementation: it is {found!r:.60}")
    if isinstance(found, type):
        require_api(found, target)
    if rule is None:
        return recognise(target, found, fixed, functools.partial(_port, target))
    try:
        return Implementation.from_class(found, rule, arguments=fixed)
    except UnmatchedArguments as error:
        raise TargetError(str(error)) from None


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
