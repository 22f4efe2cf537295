"""From the targets and options on a command line to the ports that they name."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any, Mapping, NamedTuple, Sequence

from optconform.contract.constructor import UnmatchedArguments, parameters_of
from optconform.contract.implementation import Implementation
from optconform.reference import Rule

from ..analysis.errors import TargetError
from ..analysis.results import LeftOut
from .blame import one_line
from .builder import api_of, require_api
from .fixing import bare_port
from .library import is_pattern, members_of
from .port import Port
from .recognition import recognise
from .registry import RULES, find_rule, find_target


@dataclass(frozen=True)
class Selection:
    """The options that apply to every target: as they were typed, or else by name."""

    rule: str | type[Rule] | None = None
    arguments: Sequence[str] | Mapping[str, Any] = ()
    variants: Sequence[str] | Mapping[str, Any] = ()
    unsupported: Sequence[str] | Mapping[str, str] = ()

    @classmethod
    def of(cls, options: Any) -> Selection:
        return cls(
            options.impl_rule, options.impl_arg, options.impl_variant, options.impl_unsupported
        )


class Loaded(NamedTuple):
    ports: list[Port]
    # None unless a target names a whole library.
    left_out: list[LeftOut] | None


def load(targets: Sequence[Any], selection: Selection, known: Sequence[LeftOut] = ()) -> Loaded:
    """A target is a string, or what one can stand for. Members that are `known` are not tried."""
    ports, left_out = [], list(known)
    for target in [each for i, each in enumerate(targets) if each not in targets[:i]]:
        if not is_pattern(target):
            ports += _load(target, selection)
            continue
        for member in members_of(target):
            if member not in [each.target for each in known]:
                found = load_member(member, selection)
                ports += found if isinstance(found, list) else []
                left_out += [found] if isinstance(found, LeftOut) else []
    name_apart(ports)
    return Loaded(ports, left_out if any(map(is_pattern, targets)) else None)


def name_apart(ports: Sequence[Port]) -> None:
    taken: set[str] = set()
    for port in ports:
        while port.name in taken:
            port.name = port.name.replace("/", "+/")
        taken.add(port.name)


def load_ports(targets: Sequence[Any], selection: Selection) -> list[Port]:
    return load(targets, selection).ports


def load_member(target: str, selection: Selection) -> list[Port] | LeftOut:
    """A rule picks out the classes that follow it, and an argument goes to those that take it."""
    rule = find_rule(selection.rule) if selection.rule else None
    fixed = assignments(selection.arguments)
    try:
        found = find_target(target)
        taken = parameters_of(found) if callable(found) else ()
        fixed = {name: value for name, value in fixed.items() if name in taken}
        return _load(target, replace(selection, arguments=fixed), insist=rule is None)
    except TargetError as error:
        return LeftOut.of(target, error)
    except Exception as error:
        return LeftOut.of(target, TargetError(f"the suite could not drive it: {one_line(error)}"))


def name_of(target: Any) -> str:
    if isinstance(target, str):
        return target.rpartition(":")[2]
    if isinstance(target, Implementation):
        return target.name or name_of(getattr(target.build, "factory", "port"))
    return str(getattr(getattr(target, "func", target), "__name__", "port")).strip("<>")


def assignments(texts: Sequence[str] | Mapping[str, Any]) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is a Python literal if it reads as one, and otherwise text."""
    if isinstance(texts, Mapping):
        return dict(texts)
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


def _load(target: Any, selection: Selection, insist: bool = True) -> list[Port]:
    """Unless told to `insist` on the selected rule, a class must be recognised as following it."""
    rule = find_rule(selection.rule) if selection.rule else None
    fixed, label = assignments(selection.arguments), _label(target)
    # Under `-W error`, a framework's own deprecations would stop its import.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = find_target(target) if isinstance(target, str) else target
        listed = list(found) if isinstance(found, (list, tuple)) else [found]
        if not (listed and all(isinstance(item, Implementation) for item in listed)):
            bare = _bare(target, found, rule, fixed, insist)
            return [_bare_port(target, _configure(bare, selection))]
        if fixed:
            raise TargetError(f"--arg is for a bare class, and {label} builds its own optimizer")
        chosen = [item for item in listed if not rule or item.rule.__name__ == rule.__name__]
        if rule and not chosen:
            offered = ", ".join(dict.fromkeys(item.rule.__name__.lower() for item in listed))
            raise TargetError(f"{label} has no {rule.__name__.lower()}; it has {offered}")
        return [_port(target, _configure(item, selection)) for item in chosen]


def _label(target: Any) -> str:
    return target if isinstance(target, str) else name_of(target)


def _bare(
    target: Any, found: Any, rule: type[Rule] | None, fixed: dict[str, Any], insist: bool
) -> Implementation:
    if api_of(found) and not isinstance(found, type):
        raise TargetError(
            f"{_label(target)} is one optimizer; name the class or function that makes it"
        )
    if not callable(found):
        kind = "no optimizer class or Implementation"
        raise TargetError(f"{_label(target)} is {kind}: it is {found!r:.60}")
    if isinstance(found, type):
        require_api(found, _label(target))
    if rule is None or not insist:
        rules = [rule] if rule else list(RULES.values())
        return recognise(_label(target), found, fixed, functools.partial(_bare_port, target), rules)
    try:
        return Implementation.from_class(found, rule, arguments=fixed)
    except UnmatchedArguments as error:
        raise TargetError(str(error)) from None


def _bare_port(target: Any, implementation: Implementation) -> Port:
    return bare_port(implementation, functools.partial(_port, target))


def _port(target: Any, implementation: Implementation, built_as: str | None = None) -> Port:
    # Names go into test ids, where -k must be able to spell them.
    name = re.sub(r"[^\w.+-]+", "_", implementation.name or name_of(target))
    return Port(implementation, name, _label(target), built_as)


def _configure(implementation: Implementation, selection: Selection) -> Implementation:
    given = selection.unsupported
    declined = dict(given) if isinstance(given, Mapping) else {}
    for text in () if declined else given:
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
