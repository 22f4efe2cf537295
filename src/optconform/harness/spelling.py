"""Spell a port's constructor call as its users would, with public import paths."""

from __future__ import annotations

import collections
import inspect
import keyword
import os
import sys
from pathlib import Path
from typing import Any, Mapping

from optconform.reference.settings import Settings

from ..ports.port import Port

# Where libraries keep the code behind their public names.
_INTERNAL = ("src", "python")
_DEEPEST = 4


def constructor_call(
    port: Port, settings: Settings, more: Mapping[str, Any], options: bool
) -> tuple[list[str], str] | None:
    """Imports and the call, if its arguments are literals. `options` adds `**options` to it."""
    call = port.builder.call(settings)
    if call is None or "<" in getattr(call.factory, "__qualname__", "<"):
        return None
    arguments = ["params" if isinstance(x, list) else repr(x) for x in call.positional]
    arguments += [f"{name}={value!r}" for name, value in {**call.keywords, **more}.items()]
    if "<" in "".join(arguments):
        return None
    imports, name = _import_of(port, call.factory)
    return imports, f"{name}({', '.join(arguments + ['**options'] * options)})"


def _import_of(port: Port, factory: Any) -> tuple[list[str], str]:
    top, name = factory.__module__.partition(".")[0], factory.__qualname__
    source = port.target.rpartition(":")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    if source.endswith(".py") and Path(source).resolve().parent in list(Path(file).parents)[:2]:
        setup, first = (
            ["import sys", f"sys.path.insert(0, {os.path.dirname(source) or '.'!r})"],
            name.split(".")[0],
        )
        importable = Path(source).stem == top and top.isidentifier() and not keyword.iskeyword(top)
        if file == str(Path(source).resolve()) and not importable:
            return [
                "import runpy",
                *setup,
                f"{first} = runpy.run_path({source!r})[{first!r}]",
            ], name
        return [*setup, f"from {factory.__module__} import {first}"], name
    framework = port.api.framework
    top = framework.module if top.startswith(f"{framework.module}_core") else top
    path = _public_path(sys.modules[top], factory)
    if path is None:
        return [f"from {factory.__module__} import {name.split('.')[0]}"], name
    if top == framework.module:
        return [], ".".join([framework.alias or top, *path])
    package = ".".join([top, *path[:-1]])
    return [f"import {package if package in sys.modules else top}"], ".".join([top, *path])


def _public_path(package: Any, wanted: Any) -> tuple[str, ...] | None:
    """The shortest chain of public attributes from a package to one of its classes."""
    pending: collections.deque[tuple[Any, tuple[str, ...]]] = collections.deque([(package, ())])
    seen = {id(package)}
    while pending:
        module, path = pending.popleft()
        members = sorted(vars(module).items(), key=lambda item: item[0] != wanted.__name__)
        for name, value in members:
            if value is wanted:
                return (*path, name)
            is_public = not name.startswith("_") and name not in _INTERNAL
            if (
                is_public
                and inspect.ismodule(value)
                and id(value) not in seen
                and len(path) < _DEEPEST
            ):
                seen.add(id(value))
                pending.append((value, (*path, name)))
    return None
