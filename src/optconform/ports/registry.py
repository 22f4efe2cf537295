"""Find what a TARGET or a RULE names."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import Any

from optconform import reference
from optconform.reference import Rule

from ..adapters.calls import IMPORTING, PortError, calling
from ..analysis.errors import TargetError
from ..analysis.rules import require_judgeable
from .blame import explain
from .folders import folder_of

if sys.version_info >= (3, 10):
    from importlib import metadata
else:
    import importlib_metadata as metadata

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


def version_of(package: str) -> str | None:
    """The version of a package that is in use, without importing one that is not."""
    version = getattr(sys.modules.get(package), "__version__", None)
    if version is None and package in sys.modules:
        try:
            return str(metadata.version(package))
        except metadata.PackageNotFoundError:
            return None
    return None if version is None else str(version)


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
    """`package.Class` stands for `package:Class`."""
    if not isinstance(target, str) or ":" in target or "." not in target or target in registered():
        return target
    if target.endswith(".py"):
        raise TargetError(f"name what to check in {target}, as {target}:NAME or '{target}:*'")
    return ":".join(target.rsplit(".", 1))


def find_target(target: str) -> Any:
    """What a registered name, `module:attr` or `file.py:attr` stands for."""
    source, _, attribute = target.rpartition(":")
    found = find_source(target)
    try:
        return functools.reduce(getattr, attribute.split("."), found) if source else found
    except AttributeError as error:
        raise TargetError(f"{source} has no attribute {attribute!r}") from error


def find_source(target: str) -> Any:
    """The module before the colon, or else what a registered name stands for."""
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
        if getattr(raised.error, "advice", None):
            raise TargetError(f"{target} is not usable here: {raised.error}") from raised
        raise TargetError(explain(f"{source or target} does not import", raised.error)) from raised
