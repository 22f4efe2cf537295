"""Expand a check into the cases that suit a port."""

from __future__ import annotations

import itertools
from typing import Any, Iterator

from optconform.reference.options import OPTIONS

from ..adapters import APIS
from ..adapters.capabilities import Capability, Layout
from ..analysis.errors import TargetError
from ..analysis.trial import Path
from ..ports.port import Port
from .declaration import Check, all_checks
from .plan import Plan


def plans_of(check: Check, port: Port, seed: int = 0) -> Iterator[Plan]:
    if not check.basis.serves(port):
        return
    for point in check.combinations(port) if check.combinations else _product(check, port):
        plan = Plan(
            check,
            port.having(point.get("options", ())),
            point.get("path", check.paths[0]),
            point.get("dtype", check.dtypes[0]),
            point.get("mode", port.api.usual_mode),
            point.get("setting"),
            {name: point.get(name) for name in check.extras},
            seed,
        )
        if (check.in_full or not port.lacks(plan.mode)) and plan.conditions.are_known:
            yield plan


def _product(check: Check, port: Port) -> Iterator[dict[str, Any]]:
    axes = {
        "path": check.paths,
        "dtype": check.dtypes,
        "mode": port.api.modes_for(check.modes),
        "setting": check.settings(port.settings),
        **{name: axis(port) if callable(axis) else axis for name, axis in check.extras.items()},
    }
    # A step that iterates to a solution can take a hundred times as long as others do.
    spared = [name for name in axes if name == "path" or (port.iterates and name != "mode")]
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values))
        is_plain = all(point[name] == axes[name][0] for name in spared)
        if check.in_full or is_plain or point["mode"] is axes["mode"][0]:
            yield point


def require_known_words(port: Port) -> None:
    """A misspelt key would quietly select nothing."""
    keys = [*port.implementation.unsupported, *port.implementation.known_failures]
    if not keys:
        return
    checks = all_checks()
    cases = [case for check in checks for case in plans_of(check, port)]
    known = {word for case in cases for word in case.conditions.words}
    known.update(map(str, OPTIONS))
    known.update(check.name for check in checks)
    known.update(member.value for kind in (Capability, Layout, Path) for member in kind)
    known.update(w for api in APIS for mode in api.modes for w in (*mode.axes, *mode.aliases))
    for word in sorted({word for key in keys for word in key.split()} - known):
        axes = sorted({word for case in cases for word in case.axes if word.isalnum()})
        raise TargetError(
            f"{port.name}: {word!r} selects no case; use a check's name or {', '.join(axes)}"
        )
