"""Find what a TARGET or a RULE names."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from optconform import reference
from optconform.reference import Rule

from ..analysis.errors import TargetError
from .blame import explain

if sys.version_info >= (3, 10):
    from importlib import metadata
else:
    import importlib_metadata as metadata

# In the order that identification tries them.
RULES: dict[str, type[Rule]] = {
    "adam": reference.Adam,
    "amsgrad": reference.AMSGrad,
    "radam": reference.RAdam,
    "powersign": reference.PowerSign,
    "adamirror": reference.Adamirror,
    "adamw": reference.AdamW,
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


def find_rule(name: str) -> type[Rule]:
    if name.lower() in RULES:
        return RULES[name.lower()]
    if ":" not in name:
        raise TargetError(f"unknown rule {name!r}; use {', '.join(RULES)} or file.py:YourRule")
    found = find_target(name)
    if not (isinstance(found, type) and issubclass(found, Rule)):
        raise TargetError(f"{name} is no subclass of optconform.reference.Rule")
    return found


def find_target(target: str) -> Any:
    """What a registered name, `module:attr` or `file.py:attr` stands for."""
    source, _, attribute = target.rpartition(":")
    if not source and target not in registered():
        raise TargetError(
            f"unknown implementation {target!r}; use {', '.join(registered())}, "
            "module:attr or file.py:attr"
        )
    if source.endswith(".py") and not os.path.isfile(source):
        raise TargetError(f"there is no file {source}")
    try:
        if not source:
            return registered()[target].load()
        module = _import_file(Path(source).resolve()) if source.endswith(".py") else _import(source)
    except (Exception, SystemExit) as error:
        if getattr(error, "advice", None):
            raise TargetError(f"{target} is not usable here: {error}") from error
        raise TargetError(explain(f"{source or target} does not import", error)) from error
    try:
        return functools.reduce(getattr, attribute.split("."), module)
    except AttributeError as error:
        raise TargetError(f"{source} has no attribute {attribute!r}") from error


def _import(name: str) -> Any:
    """As `python -m` would: modules in the working directory count."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        # Namespaces such as tensorflow.compat.v1.train exist only as attributes.
        parent, _, child = name.rpartition(".")
        if parent and f"{name}.".startswith(f"{error.name}.") and hasattr(_import(parent), child):
            return getattr(_import(parent), child)
        raise


def _import_file(path: Path) -> Any:
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    # Last on the path, so that the file finds its neighbours and shadows no library.
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
