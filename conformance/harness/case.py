"""What a check is handed: inputs, a way to run the port, and ways to judge it."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from typing import Any, Mapping

from optconform.reference.precision import Precision

from ..adapters.base import Setup
from ..adapters.capabilities import Capability, Mode
from ..analysis.comparison import PrecisionOf, require_agreement
from ..analysis.errors import Violation
from ..analysis.inputs import Inputs
from ..analysis.results import CaseResult
from ..analysis.settings import Setting
from ..analysis.trial import Path, Recording, Trial
from ..ports.conditions import Conditions
from ..ports.port import Port
from ..ports.training import Training
from .declaration import Check


@dataclass(eq=False)
class Case:
    """One check of one port at one point of its axes."""

    check: Check
    port: Port
    path: Path
    dtype: str
    mode: Mode
    setting: Setting | None
    # The check's other axes, by name.
    extras: Mapping[str, Any]
    seed: int
    # Only while the case runs.
    inputs: Inputs = field(init=False, repr=False)
    started: list[tuple[Trial, Setup]] = field(init=False, repr=False)

    @property
    def own_axes(self) -> list[str]:
        return [str(value) for value in (self.setting, *self.extras.values()) if value]

    @property
    def conditions(self) -> Conditions:
        varied = [value for value in self.extras.values() if isinstance(value, Capability)]
        return Conditions(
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

    def unfinished(self) -> CaseResult:
        place = self.axes, self.path, self.dtype, self.mode.name, self.own_axes
        return CaseResult(self.port.summary, self.check.name, self.id, *place)

    def __enter__(self) -> Case:
        rule = self.port.rule
        if self.setting:
            rule = replace(rule, **{self.setting.field: self.setting.value})
        seed = f"{self.seed} {self.check.name} {' '.join(self.own_axes)}"
        self.inputs = Inputs(rule, self.dtype, self.path, seed)
        self.started = []
        self._trainings = contextlib.ExitStack()
        return self

    def __exit__(self, *error: object) -> None:
        del self.inputs, self.started
        self._trainings.close()

    def allows(self, dtype: str) -> bool:
        """Whether the port would take this case in another dtype."""
        return not self.port.obstacle(replace(self.conditions, dtype=dtype))

    def start(self, trial: Trial | Recording, **options: Any) -> Training:
        """Build a new optimizer and variables. Given a recording, carry on from its end."""
        recording = trial if isinstance(trial, Recording) else Recording(trial)
        setup = Setup(self.mode, **options)
        self.started.append((recording.trial, setup))
        return self._trainings.enter_context(self.port.start(recording, setup))

    def assert_follows_reference(self, trial: Trial, **options: Any) -> Training:
        training = self.start(trial, **options)
        self.assert_followed(training.finish())
        return training

    def assert_followed(
        self, recording: Recording, precision: PrecisionOf = Precision.conforming, **variants: Any
    ) -> None:
        """`variants` override those that the port was found to have."""
        rule = self.port.variants.rule_for(recording.trial)
        require_agreement(recording, replace(rule, **variants), precision)

    def require(self, condition: object, complaint: str) -> None:
        if not condition:
            raise Violation(complaint)
