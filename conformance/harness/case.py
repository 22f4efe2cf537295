"""What a check is handed: inputs, a way to run the port, and ways to judge it."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Mapping

from optconform.conformance.harness.adapters.base import Setup
from optconform.conformance.harness.comparison import PrecisionOf, require_agreement
from optconform.conformance.harness.identification import variants_for
from optconform.conformance.harness.inputs import Inputs
from optconform.conformance.harness.outcomes import Violation
from optconform.conformance.harness.playback import Playback
from optconform.conformance.harness.port import Port
from optconform.conformance.harness.trial import Recording, Trial
from optconform.reference.precision import Precision

if TYPE_CHECKING:
    from optconform.conformance.harness.matrix import Check


@dataclass(eq=False)
class Case:
    """One check of one port at one point of its axes."""

    check: Check
    port: Port
    path: str
    dtype: str
    mode: str
    # The check's own axes, by name.
    extras: Mapping[str, Any]
    seed: int
    # Only while the case runs.
    inputs: Inputs = field(init=False, repr=False)
    started: list[tuple[Trial, Setup]] = field(init=False, repr=False)

    @property
    def axes(self) -> list[str]:
        path = ["sparse", "repeats"] if self.path == "repeats" else [self.path]
        variables = ["session", "ref"] if self.mode == "ref" else [self.mode]
        if self.mode == "session":
            variables.append("resource")
        return [*self._own_axes, *path, self.dtype, *variables]

    @property
    def _own_axes(self) -> list[str]:
        return [word for word in map(str, self.extras.values()) if word]

    @property
    def id(self) -> str:
        return "-".join([self.port.name, *self.axes])

    @property
    def words(self) -> list[str]:
        """What `unsupported`, `known_failures` and the API table can select this case by."""
        settings = [getattr(value, "field", None) for value in self.extras.values()]
        resource = ["resource"] if "ref" in self.port.api.modes and self.mode != "ref" else []
        words = [self.check.name, *self.check.needs, *self.axes, *resource]
        return words + [name for name in settings if name]

    def __enter__(self) -> Case:
        seed = f"{self.seed} {self.check.name} {' '.join(self._own_axes)}"
        self.inputs = Inputs(self.port.rule, self.dtype, self.path, seed)
        self.started = []
        self._runs = contextlib.ExitStack()
        return self

    def __exit__(self, *error: object) -> None:
        del self.inputs, self.started
        self._runs.close()

    def start(self, trial: Trial | Recording, **options: Any) -> Playback:
        """Build a new optimizer and variables. Given a recording, carry on from its end."""
        recording = trial if isinstance(trial, Recording) else Recording(trial)
        setup = Setup(self.mode, **options)
        self.started.append((recording.trial, setup))
        return self._runs.enter_context(self.port.start(recording, setup))

    def assert_follows_reference(self, trial: Trial, **options: Any) -> Playback:
        playback = self.start(trial, **options)
        self.assert_followed(playback.finish())
        return playback

    def assert_followed(
        self, recording: Recording, precision: PrecisionOf = Precision.conforming, **variants: Any
    ) -> None:
        """`variants` override those that the port was found to have."""
        rule = variants_for(self.port).rule_for(recording.trial)
        require_agreement(recording, replace(rule, **variants), precision)

    def require(self, condition: object, complaint: str) -> None:
        if not condition:
            raise Violation(complaint)
