"""From the targets and options on a command line to the ports that they name."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, Mapping, NamedTuple, Sequence

from optconform.contract.constructor import UnmatchedArguments
from optconform.contract.implementation import Implementation
from optconform.contract.spelling import parameters_of, required_by
from optconform.reference import Rule

from ..analysis.errors import NoRule, NotModelled, TargetError
from ..analysis.results import CANNOT_BE_BUILT, NOT_JUDGED, LeftOut
from .against import pair
from .arguments import assignments, suggestion
from .bare import BareClass
from .blame import one_line
from .builder import api_of
from .habits import require_moving
from .library import is_pattern, members_of
from .memo import once
from .port import Port
from .recognition import recognise
from .registry import RULES, find_rule, find_target, with_colon
from .selection import Selection, every_variant_of, label_of
from .unmodelled import require_modelled


class Loaded(NamedTuple):
    ports: list[Port]
    # None unless a target names a whole library.
    left_out: list[LeftOut] | None


def load(targets: Sequence[Any], selection: Selection, known: Sequence[LeftOut] = ()) -> Loaded:
    """A target is a string, or what one can stand for. Members that are `known` are not tried."""
    ports, left_out, targets = [], list(known), list(map(with_colon, targets))
    settled = [each.target for each in known]
    for target in [each for i, each in enumerate(targets) if each not in targets[:i]]:
        if target in settled:
            continue
        if not is_pattern(target):
            ports += _load(target, selection)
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
            port.label += "+"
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
    rule = _rule_in(selection)
    rules = [rule] if rule else list(RULES.values())
    known = {name for rule in rules for name in every_variant_of(rule)}
    for name in sorted(set(assignments(selection.variants)) - known):
        raise TargetError(f"no rule has a variant {name!r}{suggestion(name, known)}")
    return members_of(pattern, assignments(selection.arguments))


def _rule_in(selection: Selection) -> type[Rule] | None:
    return find_rule(selection.rule) if selection.rule and not selection.wants_no_rule else None


def _load(target: Any, selection: Selection, is_member: bool = False) -> list[Port]:
    # Under `-W error`, a framework's own deprecations would stop its import.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = find_target(target) if isinstance(target, str) else target
        listed = list(found) if isinstance(found, (list, tuple)) else [found]
        if listed and all(isinstance(item, Implementation) for item in listed):
            ports = _declared(listed, target, selection, is_member)
        else:
            ports = [_bare(BareClass(target, found, selection), is_member)]
        for port in ports:
            port.is_member = is_member
            if selection.against is not None:
                pair(port, selection.against)
            require_moving(port)
        return ports


def _declared(
    listed: Sequence[Implementation], target: Any, selection: Selection, is_member: bool
) -> list[Port]:
    rule, label = _rule_in(selection), label_of(target)
    if selection.arguments:
        raise TargetError(f"--arg is for a bare class, and {label} builds its own optimizer")
    if selection.wants_no_rule and any(item.rule for item in listed):
        raise TargetError(f"{label} claims a rule; name its class to check it without one")
    ports = [
        (selection.suiting(item.rule) if is_member else selection).port(item, target)
        for item in listed
        if _is_of(item, rule)
    ]
    if rule and not ports:
        offered = ", ".join(dict.fromkeys(x.rule.__name__.lower() for x in listed if x.rule))
        raise TargetError(f"{label} has no {rule.__name__.lower()}; it has {offered}")
    return ports


def _bare(bare: BareClass, is_member: bool) -> Port:
    """Where no formula can be judged, the laws still are."""
    selection = bare.selection
    if selection.wants_no_rule:
        return bare.without_rule()
    try:
        rule, fixed = _reading(bare, _rule_in(selection), is_member)
        port = bare.port(rule, fixed, selection.suiting(rule) if is_member else selection)
        require_modelled(port, bare.label)
    except (NoRule, NotModelled) as error:
        is_picked_out = selection.rule and isinstance(error, NoRule)
        if selection.needs_rule or is_picked_out:
            raise
        port = bare.without_rule()
        port.formula = LeftOut.of(bare.label, error)
    return port


def _is_of(implementation: Implementation, rule: type[Rule] | None) -> bool:
    return not rule or getattr(implementation.rule, "__name__", None) == rule.__name__


def _reading(
    bare: BareClass, rule: type[Rule] | None, is_member: bool
) -> tuple[type[Rule], Mapping[str, Any]]:
    """Its rule and its fixed arguments. A library's member must follow the selected rule."""
    rules = [rule] if rule else list(RULES.values())

    def find() -> tuple[int, Mapping[str, Any]]:
        try:
            is_told = rule and not is_member
            port = bare.tried_as(rules[0], switches=True) if is_told else _recognised(bare, rules)
        except UnmatchedArguments as error:
            raise TargetError(str(error)) from None
        assert port.builder.constructor
        assert port.implementation.rule
        return rules.index(port.implementation.rule), port.builder.constructor.fixed

    # A worker that waits for another's answer can do this meanwhile.
    api = api_of(bare.factory) if bare.selection.memo else None
    if api:
        api.framework.warm_up()
    key = bare.label, bare.given, assignments(bare.selection.variants)
    position, fixed = once(bare.selection.memo, key, find)
    return rules[position], fixed


def _recognised(bare: BareClass, rules: Sequence[type[Rule]]) -> Port:
    """Where only an argument keeps a class from fitting a rule, that argument is named."""
    try:
        return recognise(bare, rules)
    except NoRule as no_rule:
        needed = {n: x for n, x in bare.given.items() if n in required_by(bare.factory)}
        if len(needed) == len(bare.given):
            raise
        plain = BareClass(bare.target, bare.factory, replace(bare.selection, arguments=needed))
        try:
            rule = recognise(plain, rules).implementation.rule
            assert rule
            port = bare.tried_as(rule, switches=True)
        except (TargetError, UnmatchedArguments):
            raise no_rule from None
        require_modelled(port, bare.label)
        raise
