"""Pair a port with the plain one whose steps stand in for a formula."""

from __future__ import annotations

from typing import Any

from optconform.contract.constructor import Constructor, UnmatchedArguments
from optconform.contract.implementation import Implementation
from optconform.contract.signature import steady_arguments
from optconform.contract.spelling import (
    COMPUTING,
    USUAL_NAMES,
    Spelling,
    defaults_in,
    is_rate,
    parameters_of,
    plain,
)
from optconform.reference.settings import Settings

from ..analysis.errors import TargetError
from .bare import BareClass, lacking
from .habits import require_moving
from .port import Port
from .registry import find_target, with_colon
from .selection import Selection


def pair(port: Port, target: Any) -> None:
    """Both get the port's settings, each under its own names."""
    target, ours = with_colon(target), port.builder.constructor
    if not ours:
        raise TargetError(f"--against is for a class or a function, and {port.label} is neither")
    factory = find_target(target) if isinstance(target, str) else target
    label = BareClass(target, factory, Selection()).label
    rates = {n: x for n, x in defaults_in(parameters_of(factory)).items() if is_rate(n)}
    given = steady_arguments(factory, _respelled(ours, factory))
    if "learning_rate" in port.not_offered:
        # Then each runs at a rate of its own choice.
        given.update({name: x for name, x in rates.items() if isinstance(x, (int, float))})
    elif not rates:
        raise TargetError(f"{port.label} takes a rate, so {label} must take one too")
    try:
        theirs = Implementation(None, Constructor(factory, ours.rule, given))
    except UnmatchedArguments as error:
        raise lacking(label, error) from None
    port.against = Selection().port(theirs, target, is_bare=True)
    require_moving(port.against)
    # The port must take each weight that the plain one takes.
    port.settings = port.against.settings


def _respelled(ours: Constructor, factory: Any) -> dict[str, Any]:
    """Those of the port's fixed arguments that the plain one has."""
    defaults = defaults_in(parameters_of(factory))
    given = {n: x for n, x in ours.fixed.items() if n in defaults and plain(n) not in COMPUTING}
    spellings = Spelling.of(Settings, ours.factory), Spelling.of(Settings, factory)
    values: dict[str, Any] = {}
    for holder in (x for name in USUAL_NAMES for x in spellings[0].holders(name)):
        if holder.name in ours.fixed:
            values.update(holder.read(ours.fixed[holder.name]))
    for holder in (x for name in values for x in spellings[1].holders(name)):
        given.setdefault(
            holder.name, holder.write({**holder.read(defaults[holder.name]), **values})
        )
    return given
