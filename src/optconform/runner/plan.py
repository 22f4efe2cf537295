"""Expand a check into the cases that suit an optimizer, and say why any is left out."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass, replace
from typing import Any, Callable, Dict, Iterator, Mapping, Sequence

from optconform.reference.options import OPTIONS

from ..adapters import APIS
from ..adapters.capabilities import Capability, Layout, Mode, Role
from ..errors import DECLINED, NotOffered, TargetError
from ..hyperparameters import Setting
from ..port.conditions import Conditions
from ..port.port import Port
from ..trial import Path
from ..verdicts import AGAINST, ARGUMENTS, ESSENTIAL, RANKS
from .declaration import Basis, Check, all_checks


@dataclass(frozen=True, eq=False)
class Plan:
    """One case: a check of one optimizer, at one point of its axes."""

    check: Check
    port: Port
    path: Path
    dtype: str
    mode: Mode
    setting: Setting | None
    # The check's other axes, by name.
    extras: Mapping[str, Any]
    seed: int
    # The port with a rule that the case counts for, if it runs that one's `as_given`.
    owner: Port | None = None

    @property
    def subject(self) -> Port:
        """The port whose verdict the case is a part of."""
        return self.owner or self.port.having(())

    @property
    def has_formula(self) -> bool:
        """Whether a rule or another optimizer judges its steps."""
        return bool(self.port.rule_name or self.against)

    @property
    def is_usual_mode(self) -> bool:
        return self.mode is self.port.api.usual_mode

    @property
    def is_quick(self) -> bool:
        """Whether it is among the likeliest to fail, which run first and make up `--quick`."""
        return bool(self.check.quick and self.check.quick(self))

    @property
    def aliases(self) -> list[str]:
        return [name for name, selects in self.check.aliases.items() if selects(self)]

    @property
    def against(self) -> Port | None:
        """The other optimizer that this case compares with. A law needs none."""
        return None if self.check.basis.is_law else self.port.against

    @property
    def own_axes(self) -> list[str]:
        return [str(x) for x in (self.setting, *self.port.options, *self.extras.values()) if x]

    @property
    def axes(self) -> list[str]:
        return [*self.own_axes, *self.conditions.axes]

    @property
    def id(self) -> str:
        return "-".join([self.subject.name, *self.axes])

    @property
    def name(self) -> str:
        return f"{self.check.name}[{self.id}]"

    @property
    def conditions(self) -> Conditions:
        varied = [value for value in self.extras.values() if isinstance(value, Capability)]
        varied += [Capability.LAYOUTS for x in self.extras.values() if isinstance(x, Layout)]
        return Conditions(
            self.port,
            self.path,
            self.dtype,
            self.mode,
            (*self.check.needs, *varied),
            (self.setting.field,) if self.setting else (),
            (self.check.name, *self.aliases, *self.own_axes),
        )

    @property
    def depends_on(self) -> Sequence[str]:
        declared = self.check.depends_on
        return declared(**self.extras) if callable(declared) else declared

    @property
    def obstacle(self) -> NotOffered | None:
        """Why it is left out: its conditions, or a declined or known failure that it depends on."""
        port, words = self.port.implementation, tuple(self.depends_on)
        reasons = {**port.unsupported, **port.known_failures}
        plainer = {key: why for key, why in reasons.items() if set(key.split()) & set(words)}
        why = replace(self.conditions, labels=words).reason_in(plainer)
        return self.conditions.obstacle or (NotOffered(why, DECLINED) if why else None)

    @property
    def evidence_for(self) -> list[str]:
        """What needs this case to pass: see `verdicts.missing_evidence`."""
        constructor, declared = self.port.builder.constructor, self.check.evidence_for
        counts = {
            ESSENTIAL: declared == ESSENTIAL
            and (self.has_formula or self.check.basis.is_law)
            and self.dtype == "float32"
            and self.path is Path.DENSE,
            # Other arguments are passed in every case, but the suite varies the hyperparameters.
            ARGUMENTS: declared == ARGUMENTS
            and constructor
            and set(constructor.fixed) & set(constructor.match),
            AGAINST: self.against and self.check.basis is not Basis.OTHER_PORT,
            RANKS: declared == RANKS or Capability.SHARDS in self.check.needs,
        }
        return [name for name, does in counts.items() if does]


def plans_of(check: Check, port: Port, seed: int = 0) -> Iterator[Plan]:
    """Yield each case of a check that means something in the optimizer's API.

    A class with a rule also gets the cases without one that vary an argument which the rule lacks.
    """
    if not (port.as_given and check.as_given):
        yield from _plans(check, port, seed)
    unmodelled = {field for fields in port.unmodelled.values() for field in fields}
    for plan in _plans(check, port.as_given, seed) if port.as_given else ():
        if check.as_given or (plan.setting and plan.setting.field in unmodelled):
            yield replace(plan, owner=port)


def _plans(check: Check, port: Port, seed: int) -> Iterator[Plan]:
    points = check.combinations or functools.partial(_product, check)
    for point in points(port) if check.basis.serves(port) else ():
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
        # Without a formula, only the laws that are about sparse gradients can judge those.
        has_oracle = plan.has_formula or check.basis.is_law or plan.path is Path.DENSE
        if (
            has_oracle
            and (check.in_full or not port.lacks(plan.mode))
            and plan.conditions.are_known
        ):
            yield plan


def plainest(plan: Plan) -> bool:
    """Whether a case is in float32 and the usual mode, on its check's first kind of gradient."""
    return plan.is_usual_mode and plan.dtype == "float32" and plan.path is plan.check.paths[0]


def _product(check: Check, port: Port) -> Iterator[dict[str, Any]]:
    axes = {
        "path": check.paths,
        "dtype": check.dtypes,
        "mode": port.api.modes_for(check.modes),
        "setting": check.settings(port.settings) if check.settings else [None],
        **{name: axis(port) if callable(axis) else axis for name, axis in check.extras.items()},
    }
    return (dict(zip(axes, values)) for values in itertools.product(*axes.values()))


def in_each_mode(port: Port, **point: Any) -> list[Row]:
    """Return this point in each mode that can reach code of its own, for `combinations`."""
    return [{**point, "mode": mode} for mode in port.api.modes_for([Role.DISTINCT])]


def plain_and_each_option(port: Port) -> list[Row]:
    """Return no option and then each one alone, in each mode, for `combinations`."""
    choices = [(), *([option] for option in port.offer.optional)]
    return [row for options in choices for row in in_each_mode(port, options=options)]


Row = Dict[str, Any]


def pairwise(
    factors: Mapping[str, Sequence[Any]],
    allowed: Callable[[Row], bool] = lambda row: True,
    counts: Callable[[Row, str, str], bool] = lambda row, first, second: True,
) -> list[Row]:
    """Choose a few rows in which every two values of any two factors meet.

    The choice is greedy, and the same everywhere. A row `counts` for a pair only if it could
    show that pair's fault. `allowed` is asked of partial rows too, and must allow each factor's
    first value anywhere.
    """
    names = list(factors)

    def pairs_in(row: Row) -> set[Any]:
        return {
            (a, row[a], b, row[b])
            for a, b in itertools.combinations([name for name in names if name in row], 2)
            if counts(row, a, b)
        }

    wanted = [
        (a, x, b, y)
        for a, b in itertools.combinations(names, 2)
        for x, y in itertools.product(factors[a], factors[b])
        if allowed({a: x, b: y})
    ]
    rows = []
    while wanted:
        (a, x, b, y), uncovered = wanted[0], set(wanted)
        row = {a: x, b: y}
        for name in names:
            grown = [{**row, name: value} for value in factors[name] if name not in row]
            grown = [each for each in grown if allowed(each) and counts(each, a, b)]
            row = max(grown, key=lambda each: len(pairs_in(each) & uncovered), default=row)
        rows.append(row)
        covered = pairs_in(row) | {wanted[0]}
        wanted = [pair for pair in wanted if pair not in covered]
    return rows


def require_known_words(port: Port) -> None:
    """Raise if a key of `unsupported` or `known_failures` would select nothing, as a typo does."""
    keys = [*port.implementation.unsupported, *port.implementation.known_failures]
    if not keys:
        return
    cases = [case for check in all_checks().values() for case in plans_of(check, port)]
    known = {
        *(word for case in cases for word in case.conditions.words),
        *map(str, OPTIONS),
        *(name for check in all_checks().values() for name in (check.name, *check.aliases)),
        *(member.value for kind in (Capability, Layout, Path) for member in kind),
        *(word for api in APIS for mode in api.modes for word in (*mode.axes, *mode.aliases)),
    }
    for word in sorted({word for key in keys for word in key.split()} - known):
        axes = sorted({word for case in cases for word in case.axes if word.isalnum()})
        raise TargetError(
            f"{port.name}: {word!r} selects no case; use a check's name or {', '.join(axes)}"
        )
