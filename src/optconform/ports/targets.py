"""From the targets and options on a command line to the ports that they name."""

from __future__ import annotations

import functools
import re
import warnings
from dataclasses import dataclass, replace
from typing import Any, Mapping, NamedTuple, Sequence

from optconform.contract.constructor import UnmatchedArguments, parameters_of, required_by
from optconform.contract.implementation import Implementation
from optconform.reference import Rule
from optconform.reference.fields import variants_of
from optconform.reference.options import OPTIONS, with_options

from ..analysis.errors import NoRule, TargetError
from ..analysis.results import CANNOT_BE_BUILT, NOT_JUDGED, LeftOut
from .arguments import assignments, suggestion, suited_to
from .blame import one_line
from .builder import api_of, require_api
from .fixing import bare_port
from .library import is_pattern, members_of
from .port import Port
from .recognition import recognise
from .registry import RULES, find_rule, find_target, with_colon
from .unmodelled import require_modelled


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
    ports, left_out, targets = [], list(known), list(map(with_colon, targets))
    settled = [each.target for each in known]
    for target in [each for i, each in enumerate(targets) if each not in targets[:i]]:
        if not is_pattern(target):
            ports += [] if target in settled else _load(target, selection)
            continue
        for member in members_for(target, selection):
            if member not in settled:
                found = load_member(member, selection)
                ports += found if isinstance(found, list) else []
                left_out += [found] if isinstance(found, LeftOut) else []
    name_apart(ports)
    return Loaded(ports, left_out if known or any(map(is_pattern, targets)) else None)


def name_apart(ports: Sequence[Port]) -> None:
    taken: set[str] = set()
    for port in ports:
        while port.name in taken:
            port.name = port.name.replace("/", "+/")
        taken.add(port.name)


def load_ports(targets: Sequence[Any], selection: Selection) -> list[Port]:
    return load(targets, selection).ports


def load_member(target: str, selection: Selection) -> list[Port] | LeftOut:
    """A rule picks out the classes that follow it. Arguments and variants go where they fit."""
    found = _member(target, selection)
    is_stopped = isinstance(found, LeftOut) and found.result == CANNOT_BE_BUILT
    # An option must not hide a class, and with it that class's faults.
    if is_stopped and (selection.arguments or selection.variants):
        assert isinstance(found, LeftOut)
        if isinstance(_member(target, replace(selection, arguments=(), variants=())), list):
            return replace(found, result=NOT_JUDGED)
    return found


def _member(target: str, selection: Selection) -> list[Port] | LeftOut:
    fixed = assignments(selection.arguments)
    try:
        found = find_target(target)
        taken = parameters_of(found) if callable(found) else ()
        fixed = {name: value for name, value in fixed.items() if name in taken}
        return _load(target, replace(selection, arguments=fixed), is_member=True)
    except TargetError as error:
        return LeftOut.of(target, error)
    except Exception as error:
        return LeftOut.of(target, TargetError(f"the suite could not drive it: {one_line(error)}"))


def members_for(pattern: str, selection: Selection) -> list[str]:
    """A bad option is an error of the whole run, and not of each member."""
    rules = [find_rule(selection.rule)] if selection.rule else list(RULES.values())
    known = {name for rule in rules for name in _variant_names(rule)}
    for name in sorted(set(assignments(selection.variants)) - known):
        raise TargetError(f"no rule has a variant {name!r}{suggestion(name, known)}")
    return members_of(pattern, assignments(selection.arguments))


def _variant_names(rule: type[Rule]) -> list[str]:
    return list(variants_of(with_options(rule(), OPTIONS)))


def name_of(target: Any) -> str:
    if isinstance(target, str):
        return target.rpartition(":")[2]
    if isinstance(target, Implementation):
        return target.name or name_of(getattr(target.build, "factory", "port"))
    return str(getattr(getattr(target, "func", target), "__name__", "port")).strip("<>")


def _load(target: Any, selection: Selection, is_member: bool = False) -> list[Port]:
    rule = find_rule(selection.rule) if selection.rule else None
    fixed, label = assignments(selection.arguments), _label(target)
    configure = functools.partial(_configure, selection=selection, is_member=is_member)
    # Under `-W error`, a framework's own deprecations would stop its import.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = find_target(target) if isinstance(target, str) else target
        listed = list(found) if isinstance(found, (list, tuple)) else [found]
        if not (listed and all(isinstance(item, Implementation) for item in listed)):
            port = _bare_port(target, configure(_bare(target, found, rule, fixed, is_member)))
            require_modelled(port, label)
            return [port]
        if fixed:
            raise TargetError(f"--arg is for a bare class, and {label} builds its own optimizer")
        chosen = [item for item in listed if not rule or item.rule.__name__ == rule.__name__]
        if rule and not chosen:
            offered = ", ".join(dict.fromkeys(item.rule.__name__.lower() for item in listed))
            raise TargetError(f"{label} has no {rule.__name__.lower()}; it has {offered}")
        return [_port(target, configure(item)) for item in chosen]


def _label(target: Any) -> str:
    return target if isinstance(target, str) else name_of(target)


def _bare(
    target: Any, found: Any, rule: type[Rule] | None, fixed: dict[str, Any], is_member: bool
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
    fixed = suited_to(found, fixed, _label(target))
    # A library's member must be recognised as following the selected rule.
    if rule is None or is_member:
        return _recognised(target, found, fixed, [rule] if rule else list(RULES.values()))
    try:
        return Implementation.from_class(found, rule, arguments=fixed)
    except UnmatchedArguments as error:
        raise TargetError(str(error)) from None


def _recognised(
    target: Any, factory: Any, fixed: dict[str, Any], rules: Sequence[type[Rule]]
) -> Implementation:
    """Where only an argument keeps a class from fitting a rule, that argument is named."""
    port_of, label = functools.partial(_bare_port, target), _label(target)
    try:
        return recognise(label, factory, fixed, port_of, rules)
    except NoRule as no_rule:
        needed = {name: fixed[name] for name in required_by(factory) if name in fixed}
        if len(needed) == len(fixed):
            raise
        try:
            rule = recognise(label, factory, needed, port_of, rules).rule
            port = port_of(Implementation.from_class(factory, rule, arguments=fixed))
        except (TargetError, UnmatchedArguments):
            raise no_rule from None
        require_modelled(port, label)
        raise


def _bare_port(target: Any, implementation: Implementation) -> Port:
    return bare_port(implementation, functools.partial(_port, target, is_bare=True))


def _port(target: Any, implementation: Implementation, is_bare: bool = False) -> Port:
    # Names go into test ids, where -k must be able to spell them.
    name = re.sub(r"[^\w.+-]+", "_", implementation.name or name_of(target))
    return Port(implementation, name, _label(target), is_bare)


def _configure(
    implementation: Implementation, selection: Selection, is_member: bool
) -> Implementation:
    variants, own = assignments(selection.variants), _variant_names(implementation.rule)
    variants = {name: v for name, v in variants.items() if name in own or not is_member}
    given = selection.unsupported
    declined = dict(given) if isinstance(given, Mapping) else {}
    for text in () if declined else given:
        words, _, reason = text.partition("=")
        declined[words] = reason or f"{words}, on the command line"
    try:
        return replace(
            implementation,
            variants={**implementation.variants, **variants},
            unsupported={**implementation.unsupported, **declined},
        )
    except ValueError as error:
        raise TargetError(str(error)) from error
