"""Load the plain optimizer of `--against`, and pair its arguments with those of the port."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Collection, Iterator

from ..errors import TargetError
from ..spelling import (
    COMPUTING,
    defaults_in,
    is_learning_rate,
    normalized,
    parameters_of,
    respelled,
    suggestion,
)
from . import Implementation
from .constructor import Constructor, UnmatchedArguments, steady_arguments
from .port import Port
from .probing import probed
from .recognition import BareClass
from .registry import find_target, in_full, with_colon
from .selection import Selection, assignments


def aliases_between(given: Any, ours: Collection[str], theirs: Collection[str]) -> dict[str, str]:
    """Parse OURS=THEIRS pairs. Each side must have its name."""
    aliases = {name: str(other) for name, other in assignments(given).items()}
    for pair in aliases.items():
        for name, known, which in zip(pair, (ours, theirs), ("first", "second")):
            if name not in known:
                hint = suggestion(name, known) or f"; it has {', '.join(known)}"
                raise TargetError(
                    f"--alias {'='.join(pair)}: the {which} optimizer has no argument {name}{hint}"
                )
    return aliases


def twin_of(port: Port, selection: Selection) -> Port:
    """Return the plain optimizer. It gets the port's settings, under its own names."""
    target, ours = with_colon(selection.against), port.builder.constructor
    if not ours:
        raise TargetError(f"--against is for a class or a function, and {port.label} is neither")
    factory = find_target(target) if isinstance(target, str) else target
    bare = BareClass(target, factory, Selection(arguments=selection.against_arguments))
    defaults = defaults_in(parameters_of(factory))
    # An alias may also name one setting in a tuple, such as beta3.
    held: dict[str, tuple[str, ...]] = {
        x: (x,) for holder in ours.match.values() for x in holder.settings
    }
    held.update({name: holder.settings for name, holder in ours.match.items()})
    aliases = aliases_between(selection.aliases, {**ours.parameters, **held}, defaults)
    fixed = {aliases.get(name, name): x for name, x in ours.fixed.items()}
    shared = {n: x for n, x in fixed.items() if n in defaults and normalized(n) not in COMPUTING}
    given = {**respelled(ours.fixed, ours.factory, factory), **shared, **bare.given}
    renamed = {setting: other for name, other in aliases.items() for setting in held.get(name, ())}
    rates = {
        n: x
        for n, x in defaults.items()
        if is_learning_rate(n) or n == renamed.get("learning_rate")
    }
    if "learning_rate" in port.not_offered:
        # Then each runs at a learning rate of its own choice.
        given = {**{name: x for name, x in rates.items() if isinstance(x, (int, float))}, **given}
    elif not rates:
        raise TargetError(
            f"{port.label} takes a learning rate, so {bare.label} must take one too. "
            "If it has another name there, pass --alias OURS=THEIRS"
        )
    try:
        theirs = Constructor(factory, ours.rule, steady_arguments(factory, given), renamed=renamed)
    except UnmatchedArguments as error:
        if not error.required:
            raise
        name = error.required[0]
        raise TargetError(
            f"{bare.label} cannot be built: it requires {' and '.join(error.required)}; "
            f"pass --against-arg {name}=VALUE, or --alias OURS={name}"
        ) from None
    twin = probed(Selection().port(Implementation(None, theirs), target, is_bare=True))
    if twin.label.lower() == port.label.lower() and theirs.factory is not ours.factory:
        twin = replace(twin, label=in_full(target))
    return replace(twin, notes=list(_pairing(ours, theirs, twin.label)))


def _pairing(ours: Constructor, theirs: Constructor, label: str) -> Iterator[str]:
    """Yield what the user should know of how the arguments were paired."""
    mine, other = ours.own_values, theirs.own_values
    names = {x.settings[0]: name for name, x in theirs.match.items() if not x.settings[1:]}
    apart = [
        f"{names.get(x, x)} {other[x]:g} (not {mine[x]:g})"
        for x in mine
        if other.get(x, mine[x]) != mine[x]
    ]
    if apart:
        yield f"Both run at the same settings, but {label}'s own defaults are {', '.join(apart)}."
    paired = {setting for holder in theirs.match.values() for setting in holder.settings}
    lone = [x.name for x in ours.match.values() if not paired.issuperset(x.settings)]
    lone = [name for name in lone if name not in theirs.fixed]
    taken = {*theirs.match, *theirs.fixed}
    free = [x for x in theirs.parameters if x not in taken and normalized(x) not in COMPUTING]
    if lone:
        hint = f" If one of its {', '.join(free)} is the same, pass --alias {lone[0]}=NAME."
        yield (
            f"{label} has no argument like {', '.join(lone)}, so other values are not "
            f"compared.{hint if free else ''}"
        )
