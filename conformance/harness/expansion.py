"""Expand a check into the cases that suit a port."""

from __future__ import annotations

import itertools
from typing import Iterator

from ..adapters import APIS
from ..adapters.capabilities import Capability
from ..analysis.errors import TargetError
from ..analysis.trial import Path
from ..ports.port import Port
from .case import Case
from .declaration import Check, all_checks


def cases_of(check: Check, port: Port, seed: int = 0) -> Iterator[Case]:
    axes = check.paths, check.dtypes, port.api.modes_for(check.modes), check.settings(port.rule)
    for point in itertools.product(*axes):
        for extras in itertools.product(*check.extras.values()):
            case = Case(check, port, *point, dict(zip(check.extras, extras)), seed)
            if port.api.knows(case.mode, case.conditions.needs):
                yield case


def require_known_words(port: Port) -> None:
    """A misspelt key would quietly select nothing."""
    keys = [*port.implementation.unsupported, *port.implementation.known_failures]
    if not keys:
        return
    checks = all_checks()
    cases = [case for check in checks for case in cases_of(check, port)]
    known = {word for case in cases for word in case.conditions.words}
    known.update(check.name for check in checks)
    known.update(member.value for kind in (Capability, Path) for member in kind)
    known.update(w for api in APIS for mode in api.modes for w in (*mode.axes, *mode.aliases))
    for word in sorted({word for key in keys for word in key.split()} - known):
        axes = sorted({word for case in cases for word in case.axes if word.isalnum()})
        raise TargetError(
            f"{port.name}: {word!r} selects no case; use a check's name or {', '.join(axes)}"
        )
