"""Which case is meant: one check of one port, at one point of its axes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Iterator, Mapping

from ..adapters.capabilities import Capability, Layout, Mode, Role
from ..analysis.life import Event
from ..analysis.results import CaseResult
from ..analysis.settings import Setting, held_by
from ..analysis.trial import Path
from ..ports.conditions import Conditions
from ..ports.port import Port
from .declaration import Check


@dataclass(frozen=True, eq=False)
class Plan:
    check: Check
    port: Port
    path: Path
    dtype: str
    mode: Mode
    setting: Setting | None
    # The check's other axes, by name.
    extras: Mapping[str, Any]
    seed: int
    # It repeats a hazard's case under the ordinary bound, to see whether that is a fault instead.
    is_control: bool = False
    # It leaves the rule aside, to find two runs that a script can put side by side.
    is_by_twin: bool = False
    # It gives gradients to this variable only, to see whether the others mislead it.
    alone: int | None = None

    @property
    def has_rule(self) -> bool:
        return bool(self.port.rule_name) and not self.is_by_twin

    @property
    def is_on_ranks(self) -> bool:
        return bool(self.port.api.on_ranks & set(self.check.needs))

    def settings_for(self, dtype: str) -> dict[str, Any]:
        """What replaces the defaults that a dtype cannot hold, where two ports are compared.

        The hazard checks try those defaults, as they do under a rule.
        """
        port, other = self.port, self.port.against
        if not other or self.check.basis.is_law:
            return {}
        return held_by(dtype, port.settings, but=[*port.not_offered, *other.not_offered])

    @property
    def own_axes(self) -> list[str]:
        values = (self.setting, *self.port.options, *self.extras.values())
        return [str(value) for value in values if value]

    @property
    def seed_of_inputs(self) -> str:
        """A layout or an event should change no step, so such cases share one oracle's work."""
        extras = {n: x for n, x in self.extras.items() if not isinstance(x, (Layout, Event))}
        return f"{self.seed} {self.check.name} {' '.join(replace(self, extras=extras).own_axes)}"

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
            (self.check.name, *self.own_axes),
        )

    @property
    def axes(self) -> list[str]:
        return [*self.own_axes, *self.conditions.axes]

    @property
    def id(self) -> str:
        return "-".join([self.port.name, *self.axes])

    @property
    def name(self) -> str:
        return f"{self.check.name}[{self.id}]"

    def unfinished(self) -> CaseResult:
        place = self.axes, self.path, self.dtype, self.mode.name, self.own_axes
        kind = self.check.is_basic, Capability.SHARDS in self.check.needs
        return CaseResult(self.port.summary, self.check.name, self.id, *place, *kind)

    def relatives(self) -> Iterator[Plan]:
        """The same case in each other mode, and with each other option or none."""
        port = self.port
        others = [replace(self, mode=mode) for mode in port.api.modes_for([Role.DISTINCT])]
        for options in [(), *([option] for option in port.offer.optional)]:
            others.append(replace(self, port=port.having(options)))
        return (x for x in others if x.axes != self.axes and not x.conditions.obstacle)
