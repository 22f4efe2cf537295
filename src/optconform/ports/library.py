"""Find the optimizers that `module:PATTERN` names."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import inspect
import re
from typing import Any, Iterable

from optconform.contract.implementation import Implementation
from optconform.contract.spelling import is_rate, parameters_of

from ..adapters import APIS
from ..analysis.errors import TargetError
from .arguments import suggestion
from .builder import api_of, takes_steps
from .registry import find_source

_FRAMEWORKS = {package for api in APIS for package in api.packages}


def is_pattern(target: Any) -> bool:
    return isinstance(target, str) and bool(re.search(r":[^:]*[*?[][^:]*$", target))


def members_of(target: str, arguments: Iterable[str] = ()) -> list[str]:
    """A target for each optimizer, under its own name. One must take each of the `arguments`."""
    source, _, pattern = target.rpartition(":")
    module = find_source(target)
    names = [name for name in dir(module) if fnmatch.fnmatchcase(name, pattern)]
    names = [name for name in names if not name.startswith("_") or pattern.startswith("_")]
    found: dict[int, str] = {}
    for name in names:
        # A lazy module's attributes can raise anything, for want of some other package.
        with contextlib.suppress(Exception):
            member = getattr(module, name)
            is_new = id(member) not in found or name == getattr(member, "__name__", None)
            if is_new and _is_optimizer(member) and not _is_only_imported(member, source):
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
        is_like_one = any(map(is_rate, arguments)) and "optimizer" not in arguments
        return bool(api_of(member) or is_like_one) and not is_base and not issubclass(member, tuple)
    if inspect.isfunction(member) or isinstance(member, functools.partial):
        arguments = [name for name in parameters_of(member) if name != "params"]
        return bool(arguments) and is_rate(arguments[0])
    return isinstance(member, Implementation)


def _is_only_imported(member: Any, source: str) -> bool:
    """A file imports a framework's class in order to derive its own from it."""
    return source.endswith(".py") and member.__module__.partition(".")[0] in _FRAMEWORKS
