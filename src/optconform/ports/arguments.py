"""Read NAME=VALUE as people type it."""

from __future__ import annotations

import ast
import contextlib
import difflib
from numbers import Real
from typing import Any, Collection, Mapping, Sequence

from optconform.contract.spelling import parameters_of

from ..analysis.errors import TargetError

_TRUTHS = {"true": True, "false": False}
# These could also be the text that an argument wants.
_WORDS = {"yes": True, "on": True, "no": False, "off": False, "none": None, "null": None}


def assignments(texts: Sequence[str] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(texts, Mapping):
        return dict(texts)
    found = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        name = name.replace("-", "_")
        if not equals or not name.isidentifier():
            raise TargetError(f"expected NAME=VALUE, not {text!r}")
        found[name] = _value_of(value)
    return found


def _value_of(text: str) -> Any:
    """A Python literal or a number if it reads as one, and otherwise text."""
    for read in (ast.literal_eval, float):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(text)
    return _TRUTHS.get(text.lower(), text)


def suited_to(factory: Any, arguments: Mapping[str, Any], label: str) -> dict[str, Any]:
    """Each value as its argument's default shows that it is meant."""
    parameters, found = parameters_of(factory), {}
    for name, value in arguments.items():
        # A class may take a name that it does not list, and may just as well swallow a typo.
        if name not in parameters and suggestion(name, parameters):
            raise TargetError(f"{label} has no argument {name}{suggestion(name, parameters)}")
        default = parameters[name].default if name in parameters else None
        if isinstance(value, str) and not isinstance(default, str):
            value = _WORDS.get(value.lower(), value)
        if isinstance(default, bool) and isinstance(value, str):
            raise TargetError(f"{name} is True or False, and not {value!r}")
        if isinstance(default, Real) and isinstance(value, str) and value[:1].isdigit():
            raise TargetError(f"{name} is a number such as {default!r}, and not {value!r}")
        found[name] = value
    return found


def suggestion(name: str, known: Collection[str]) -> str:
    near = difflib.get_close_matches(name.lower(), known, 1, cutoff=0.65)
    return f"; did you mean {near[0]}?" if near else ""
