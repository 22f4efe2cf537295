"""Find what a TARGET, a pattern of targets or a RULE names."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import inspect
import os
import re
from pathlib import Path
from typing import Any, Iterable

from optconform import reference
from optconform.reference import Rule

from ..adapters import APIS
from ..adapters.api import metadata
from ..adapters.calls import IMPORTING, calling
from ..errors import PortError, TargetError
from ..inputs import require_judgeable
from ..spelling import is_learning_rate, parameters_of, suggestion
from . import Implementation
from .builder import api_of, takes_steps
from .folders import folder_of

_CLASSES = [getattr(reference, name) for name in reference.__all__]
# Adam first, as the likeliest, and then by name.
RULES: dict[str, type[Rule]] = {
    rule.__name__.lower(): rule
    for rule in sorted(
        _CLASSES, key=lambda rule: (rule is not reference.Adam, rule.__name__.lower())
    )
    if isinstance(rule, type) and Rule in rule.__mro__[1:]
}


def registered() -> dict[str, Any]:
    points = metadata.entry_points(group="optconform.implementations")
    return {point.name: point for point in sorted(points, key=lambda point: point.name)}


def find_rule(name: str | type[Rule]) -> type[Rule]:
    if isinstance(name, type) and issubclass(name, Rule):
        return name
    if not isinstance(name, str):
        raise TargetError(f"a rule is a name or a subclass of reference.Rule, not {name!r:.60}")
    if name.lower() in RULES:
        return RULES[name.lower()]
    if ":" not in name:
        raise TargetError(
            f"unknown rule {name!r}; use {', '.join(RULES)}, file.py:YourRule or none"
        )
    found = find_target(name)
    if not (isinstance(found, type) and issubclass(found, Rule)):
        raise TargetError(f"{name} is no subclass of optconform.reference.Rule")
    require_judgeable(found)
    return found


def with_colon(target: Any) -> Any:
    """Rewrite `package.Class`, or pytest's `file.py::Class`, with one colon."""
    if not isinstance(target, str):
        return target
    if ":" in target or "." not in target or target in registered():
        return target.replace("::", ":")
    if target.endswith(".py"):
        raise TargetError(f"name what to check in {target}, as {target}:NAME or '{target}:*'")
    return ":".join(target.rsplit(".", 1))


def find_target(target: str) -> Any:
    """Return what a registered name, `module:attr` or `file.py:attr` stands for."""
    source, _, attribute = target.rpartition(":")
    found = find_source(target)
    try:
        return functools.reduce(getattr, attribute.split("."), found) if source else found
    except AttributeError as error:
        hint = suggestion(attribute, dir(found))
        raise TargetError(f"{source} has no attribute {attribute!r}{hint}") from error


def find_source(target: str) -> Any:
    """Import the module before the colon, or else load what a registered name stands for."""
    source = target.rpartition(":")[0]
    if not source and target not in registered():
        raise TargetError(
            f"unknown implementation {target!r}; use {', '.join(registered())}, "
            "module:attr or file.py:attr"
        )
    if source.endswith(".py") and not os.path.isfile(source):
        raise TargetError(f"there is no file {source}")
    folder = folder_of(target)
    try:
        with calling(IMPORTING):
            if folder is None:
                return registered()[target].load()
            if source.endswith(".py"):
                return folder.import_file(Path(source).resolve())
            return folder.import_module(source)
    except PortError as raised:
        cause = raised.__cause__
        if getattr(cause, "advice", None):
            raise TargetError(f"{target} is not usable here: {cause}", str(cause)) from raised
        raise TargetError(f"{source or target} does not import: {raised.in_full()}") from raised


def name_of(target: Any) -> str:
    """Return a target's short name."""
    if isinstance(target, str):
        return target.rpartition(":")[2]
    if isinstance(target, Implementation):
        return target.name or name_of(getattr(target.build, "factory", "port"))
    return str(getattr(getattr(target, "func", target), "__name__", "port")).strip("<>")


def label_of(target: Any) -> str:
    """Return a target as its user gave it, or its name if it is an object."""
    return target if isinstance(target, str) else name_of(target)


def in_full(target: Any) -> str:
    """Return a target's label with its module, to tell it from another of the same name."""
    module = getattr(getattr(target, "func", target), "__module__", None)
    return (
        f"{module}.{name_of(target)}"
        if module and not isinstance(target, str)
        else label_of(target)
    )


def is_pattern(target: Any) -> bool:
    return isinstance(target, str) and bool(re.search(r":[^:]*[*?[][^:]*$", target))


def members_of(target: str, arguments: Iterable[str] = ()) -> list[str]:
    """Return a target for each optimizer that matches. One must take each of the `arguments`."""
    source, _, pattern = target.rpartition(":")
    module = find_source(target)
    names = [name for name in dir(module) if fnmatch.fnmatchcase(name, pattern)]
    names = [name for name in names if not name.startswith("_") or pattern.startswith("_")]
    found: dict[int, str] = {}
    frameworks = {package for api in APIS for package in api.packages}
    for name in names:
        # A lazy module's attributes can raise anything, for want of some other package.
        with contextlib.suppress(Exception):
            member = getattr(module, name)
            is_new = id(member) not in found or name == getattr(member, "__name__", None)
            # A file imports a framework's class in order to derive its own from it.
            is_imported = (
                source.endswith(".py") and member.__module__.partition(".")[0] in frameworks
            )
            if is_new and _is_optimizer(member) and not is_imported:
                found[id(member)] = name
    if not found:
        raise TargetError(f"{source} has no optimizer whose name matches {pattern}")
    members = filter(callable, (getattr(module, name) for name in found.values()))
    taken = {name for member in members for name in parameters_of(member)} if arguments else set()
    for name in sorted(set(arguments) - taken):
        raise TargetError(f"nothing in {target} takes the argument {name}{suggestion(name, taken)}")
    return [f"{source}:{name}" for name in sorted(found.values(), key=str.lower)]


def _is_optimizer(member: Any) -> bool:
    if isinstance(member, type):
        is_base = member.__name__ == "Optimizer" or inspect.isabstract(member)
        # One that no adapter can drive still gets a row, which says so.
        arguments = list(parameters_of(member)) if takes_steps(member) else []
        # A scheduler takes steps and a step size too.
        is_like_one = any(map(is_learning_rate, arguments)) and "optimizer" not in arguments
        return bool(api_of(member) or is_like_one) and not is_base and not issubclass(member, tuple)
    if inspect.isfunction(member) or isinstance(member, functools.partial):
        arguments = [name for name in parameters_of(member) if name != "params"]
        return bool(arguments) and is_learning_rate(arguments[0])
    return isinstance(member, Implementation)
