"""From the targets and options on a command line to the probed ports that they name."""

from __future__ import annotations

import contextlib
import re
import sys
from dataclasses import replace
from typing import Any, Iterator, Mapping, Sequence

from optconform.reference import Rule

from ..adapters import APIS
from ..adapters.calls import DEVICE_ERRORS, one_line, quietly, require_sound_device
from ..adapters.trainer import listed
from ..errors import (
    CANNOT_BE_BUILT,
    CANNOT_RUN,
    FAULT,
    NOT_JUDGED,
    CannotRun,
    NoRule,
    NotJudged,
    TargetError,
)
from ..results import LeftOut
from ..spelling import (
    is_learning_rate,
    parameters_of,
    required_by,
    suggestion,
)
from . import Implementation
from .builder import is_for_keras_2
from .constructor import Constructor
from .port import Port
from .probing import probed
from .recognition import BareClass, recognise, require_modelled
from .registry import (
    RULES,
    find_rule,
    find_target,
    is_pattern,
    label_of,
    members_of,
    name_of,
    with_colon,
)
from .selection import Selection, assignments, every_variant_of
from .twin import twin_of

_TF_KERAS = (
    "it is written for Keras 2, and Keras 3 is installed. Run `pip install tf_keras`, and derive "
    "it from tf_keras.optimizers.legacy.Optimizer, or from tf_keras.optimizers.Optimizer if it "
    "has `update_step`. TF_USE_LEGACY_KERAS=1 makes `tf.keras` mean that package."
)


def load(
    targets: Sequence[Any], selection: Selection, known: Sequence[LeftOut] = ()
) -> tuple[list[Port], list[LeftOut]]:
    """Return the ports, and those of several optimizers that cannot be judged.

    A target is a string, or what one can stand for. Those that are `known` are not tried again.
    """
    ports, left_out, targets = [], list(known), list(map(with_colon, targets))
    settled = [each.target for each in known]
    for target in [x for i, x in enumerate(targets) if x not in targets[:i] and x not in settled]:
        if is_pattern(target):
            members = [x for x in members_for(target, selection) if x not in settled]
            settled += members
            loaded = [load_member(member, selection) for member in members]
        else:
            settled.append(target)
            loaded = list(_load_named(target, selection, is_alone=len(targets) == 1))
        ports += [port for found in loaded if isinstance(found, list) for port in found]
        left_out += [found for found in loaded if isinstance(found, LeftOut)]
    # A bad option would otherwise get a row for each member of a list.
    if len(targets) == 1 and not (ports or is_pattern(targets[0])):
        for each in (x for x in left_out if x.result != FAULT):
            raise TargetError(each.reason)
    return named_apart(ports), left_out


def _load_named(
    target: Any, selection: Selection, is_alone: bool
) -> Iterator[list[Port] | LeftOut]:
    """Load each optimizer that a target names. Among several, one that fails leaves the rest."""
    found = find_target(target) if isinstance(target, str) else target
    items, rule = listed(found) or [found], _rule_in(selection)
    if all(isinstance(item, Implementation) for item in items):
        items = _having_rule(items, rule, label_of(target))
    unnamed = [x for x in items if not (isinstance(x, Implementation) and x.name)]
    for item in items:
        # A registered name stands for its whole list, as long as names or rules tell those apart.
        rivals = [x for x in unnamed if getattr(x, "rule", None) == getattr(item, "rule", None)]
        is_listed = item is not found and (":" in label_of(target) or len(rivals) > 1)
        has_own_name = is_listed or not isinstance(target, str)
        try:
            yield [_load(target, item, selection, has_own_name=has_own_name)]
        except TargetError as error:
            if is_alone and len(items) == 1 and error.result != FAULT:
                raise
            label = name_of(item) if has_own_name else ""
            result = FAULT if error.result == FAULT else NOT_JUDGED
            yield LeftOut(label_of(target), result, error.reason, label)


def named_apart(ports: Sequence[Port]) -> list[Port]:
    """Tell ports of one name apart: by their modules, and where that fails by a plus sign."""
    found: dict[str, Port] = {}
    for port in ports:
        rivals = [x for x in ports if x.name == port.name]
        by_target = {x: x.target.rpartition(":")[0] for x in rivals}
        for modules in (by_target, {x: x.builder.module for x in rivals}):
            if len(set(modules.values())) > 1:
                module = re.sub(r"\W+", ".", re.sub(r"\.py$", "", modules[port]))
                port = replace(port, label=f"{module}.{port.label}".lstrip("."))
                break
        while port.name in found:
            port = replace(port, label=f"{port.label}+")
        found[port.name] = port
    return list(found.values())


def load_ports(targets: Sequence[Any], selection: Selection) -> list[Port]:
    """Return the ports alone. Raises `TargetError` if one that was named cannot be judged."""
    ports, left_out = load(targets, selection)
    for each in left_out if not any(map(is_pattern, targets)) else ():
        raise TargetError(each.reason)
    return ports


def load_member(target: str, selection: Selection) -> list[Port] | LeftOut:
    """Load one class of a library.

    A rule picks classes out, and other options go where they fit.
    """
    try:
        found = find_target(target)
        taken = parameters_of(found) if callable(found) else ()
        arguments = {n: x for n, x in assignments(selection.arguments).items() if n in taken}
        if isinstance(found, Implementation):
            _having_rule([found], _rule_in(selection), target)
        return [_load(target, found, replace(selection, arguments=arguments), is_member=True)]
    except TargetError as error:
        # An option must not hide a class, and with it that class's faults.
        may_be_hidden = error.result in (CANNOT_BE_BUILT, CANNOT_RUN) and (
            selection.arguments or selection.variants
        )
        is_hidden = may_be_hidden and isinstance(
            load_member(target, replace(selection, arguments=(), variants=())), list
        )
        return LeftOut(target, NOT_JUDGED if is_hidden else error.result, error.reason)


def members_for(pattern: str, selection: Selection) -> list[str]:
    """Return the targets that a pattern names. A bad option is an error of the whole run."""
    rule = _rule_in(selection)
    rules = [rule] if rule else list(RULES.values())
    known = {name for rule in rules for name in every_variant_of(rule)}
    for name in sorted(set(assignments(selection.variants)) - known):
        raise TargetError(f"no rule has a variant {name!r}{suggestion(name, known)}")
    return members_of(pattern, assignments(selection.arguments))


def _rule_in(selection: Selection) -> type[Rule] | None:
    return find_rule(selection.rule) if selection.rule and not selection.wants_no_rule else None


@quietly()
def _load(
    target: Any,
    found: Any,
    selection: Selection,
    is_member: bool = False,
    has_own_name: bool = False,
) -> Port:
    """Make and probe the port of one `Implementation`, class or function."""
    label = name_of(found) if has_own_name else label_of(target)
    if DEVICE_ERRORS:
        raise NotJudged("an earlier optimizer has broken the device; check this one by itself")
    try:
        if isinstance(found, Implementation):
            port = _declared(found, target, selection, is_member)
        else:
            port = _bare(BareClass(target, found, selection), is_member)
        if has_own_name and not port.implementation.name:
            port = replace(port, label=port.builder.name or port.label)
        return replace(
            probed(port),
            is_member=is_member,
            as_given=None if selection.needs_rule else _as_given(port, is_member),
            against=None if selection.against is None else twin_of(port, selection),
        )
    except TargetError as error:
        if is_for_keras_2(found, error):
            raise TargetError(f"{label} cannot run: {_TF_KERAS}", _TF_KERAS) from error
        # One that distributes itself may need a process group for its plain steps too.
        in_use = (x for x in APIS if selection.hardware.ranks and x.framework.module in sys.modules)
        if any(x.team and x.team_class.join_alone() for x in in_use):
            return _load(target, found, selection, is_member, has_own_name)
        raise
    except Exception as error:
        why = f"the suite could not drive it: {one_line(error)}"
        raise TargetError(f"{label}: {why}", why) from error
    finally:
        require_sound_device()


def _as_given(port: Port, is_member: bool) -> Port | None:
    """Return a rule's port as `--rule none` would build it, if the suite calls its constructor.

    A rule knows only some of a class's arguments, and replaces their defaults.
    """
    ours = port.builder.constructor
    if not (ours and port.rule_name):
        return None
    usual = ours.arguments(port.settings)
    required = {x: usual[x] for x in required_by(ours.factory) if not is_learning_rate(x)}
    try:
        build = Constructor.without_rule(ours.factory, {**required, **ours.asked})
        implementation = replace(port.implementation, rule=None, build=build, variants={})
        given = Port.of(implementation, port.label, port.target, port.hardware)
    except TargetError:
        # It needs the rule's arguments, and the laws then judge it with those.
        return None
    given = replace(given, is_member=is_member)
    # It runs with other arguments, so if it does not with its own, the cases report a fault.
    with contextlib.suppress(CannotRun):
        return probed(given)
    return given


def _having_rule(items: list[Any], rule: type[Rule] | None, label: str) -> list[Any]:
    """Return those of some `Implementation`s that have the selected rule."""
    kept = [x for x in items if not rule or getattr(x.rule, "__name__", None) == rule.__name__]
    if rule and not kept:
        offered = ", ".join(dict.fromkeys(x.rule.__name__.lower() for x in items if x.rule))
        raise TargetError(f"{label} has no {rule.__name__.lower()}; it has {offered}")
    return kept


def _declared(item: Implementation, target: Any, selection: Selection, is_member: bool) -> Port:
    label = label_of(target)
    if selection.arguments:
        raise TargetError(f"--arg is for a bare class, and {label} builds its own optimizer")
    if selection.wants_no_rule and item.rule:
        raise TargetError(f"{label} claims a rule; name its class to check it without one")
    return (selection.suiting(item.rule) if is_member else selection).port(item, target)


def _bare(bare: BareClass, is_member: bool) -> Port:
    """Make a port of a bare class. Where no formula can be judged, the laws still are."""
    selection = bare.selection
    if selection.wants_no_rule:
        return bare.without_rule()
    try:
        rule, fixed = _rule_of(bare, _rule_in(selection), is_member)
        port = bare.port_under(selection.suiting(rule) if is_member else selection, rule, fixed)
        require_modelled(bare, port)
        return port
    except (NoRule, NotJudged) as error:
        is_picked_out = selection.rule and isinstance(error, NoRule)
        if selection.needs_rule or is_picked_out:
            raise
        return replace(bare.without_rule(), formula=LeftOut.of(bare.label, error))


def _rule_of(
    bare: BareClass, rule: type[Rule] | None, is_member: bool
) -> tuple[type[Rule], Mapping[str, Any]]:
    """Return a class's rule and its fixed arguments. A library's member must follow a given rule.

    That takes long, so for a member the answer is kept in the selection, for other processes.
    """
    rules = [rule] if rule else list(RULES.values())
    known = bare.selection.recognised if is_member else {}
    key = repr((bare.label, bare.given, assignments(bare.selection.variants)))
    if key not in known:
        try:
            is_given = rule and not is_member
            port: Any = (
                bare.tried_as(rules[0], switches=True) if is_given else _recognised(bare, rules)
            )
            known[key] = rules.index(port.implementation.rule), port.builder.constructor.fixed
        except TargetError as error:
            known[key] = error
    if isinstance(known[key], TargetError):
        raise known[key]
    return rules[known[key][0]], known[key][1]


def _recognised(bare: BareClass, rules: Sequence[type[Rule]]) -> Port:
    """Recognise a class. Where only an argument keeps it from fitting a rule, that one is named."""
    try:
        return recognise(bare, rules)
    except NoRule as no_rule:
        needed = {n: x for n, x in bare.given.items() if n in required_by(bare.factory)}
        if len(needed) == len(bare.given):
            raise
        plain = BareClass(bare.target, bare.factory, replace(bare.selection, arguments=needed))
        try:
            rule: Any = recognise(plain, rules).implementation.rule
            port = bare.tried_as(rule, switches=True)
        except TargetError:
            raise no_rule from None
        require_modelled(bare, port)
        raise
