"""What a check is handed: inputs, a way to run the port, and ways to judge it."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Iterable, Iterator, Mapping

import numpy as np

from optconform.reference import Rule
from optconform.reference.precision import Precision

from ..adapters.base import QUANTISED, Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Layout, Mode, Role
from ..analysis.comparison import (
    Mismatch,
    PrecisionOf,
    agrees,
    require_agreement,
    require_direction,
)
from ..analysis.errors import BlindCase, NotRun, SkipKind, Violation
from ..analysis.inputs import Inputs
from ..analysis.results import CaseResult, Problem
from ..analysis.rules import is_elementwise, takes
from ..analysis.settings import Setting
from ..analysis.storage import Storage
from ..analysis.trial import Path, Recording, Trial, is_missing
from ..analysis.variants import candidates
from ..ports.blame import one_line
from ..ports.conditions import Conditions
from ..ports.port import Port
from ..ports.training import Training
from .declaration import Check
from .endings import Told

# Under a rule over a whole tensor. The bound of a longer sum would be too wide.
_MOST_ELEMENTS = 70_000
# Any float64 case can end in this hazard.
NARROW_FLOAT64 = Problem(
    "float64 weights get float32 accuracy",
    detail="",
    remedy="keep hyperparameters and compute each step's scalars and elements in float64",
)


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
    # It repeats a hazard's case under the ordinary bound, to see whether that is a fault instead.
    is_control: bool = False
    # Only while the case runs.
    was_careful: bool = field(default=False, init=False, repr=False)
    # It ends in this if nothing else goes wrong.
    hazard: Told | None = field(init=False, repr=False)
    has_resumed: bool = field(init=False, repr=False)
    inputs: Inputs = field(init=False, repr=False)
    started: list[tuple[Trial, Setup]] = field(init=False, repr=False)

    @property
    def own_axes(self) -> list[str]:
        values = (self.setting, *self.port.options, *self.extras.values())
        return [str(value) for value in values if value]

    @property
    def conditions(self) -> Conditions:
        varied = [value for value in self.extras.values() if isinstance(value, Capability)]
        varied += [
            Capability.LAYOUTS for value in self.extras.values() if isinstance(value, Layout)
        ]
        return Conditions(
            self.path,
            self.dtype,
            self.mode,
            (*self.check.needs, *varied),
            (self.setting.field,) if self.setting else (),
            (self.check.name, *self.own_axes),
            self.port.options,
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
        return CaseResult(self.port.summary, self.check.name, self.id, *place, self.check.is_basic)

    def __enter__(self) -> Case:
        settings = {self.setting.field: self.setting.value} if self.setting else {}
        seed = f"{self.seed} {self.check.name} {' '.join(self.own_axes)}"
        self.inputs = self.port.inputs(self.dtype, self.path, seed, **settings)
        self.started, self.hazard, self.has_resumed = [], None, False
        self._trainings: list[Training] = []
        self._closing = contextlib.ExitStack()
        return self

    def __exit__(self, *error: object) -> None:
        del self.inputs, self.started, self.hazard, self._trainings
        self._closing.close()

    def builds_on(self, *words: str) -> None:
        """Skip if the port declines, or is known to fail, the plainer cases with these words."""
        plainer, port = replace(self.conditions, labels=words), self.port.implementation
        reasons = {**port.unsupported, **port.known_failures}
        why = plainer.reason_in(
            {k: why for k, why in reasons.items() if set(k.split()) & set(words)}
        )
        if why:
            raise NotRun(SkipKind.DECLINED, why)

    @property
    def few_steps(self) -> int:
        """For a check of where a step lands, and not of its formula: each slot is used again."""
        return self.enough(3 + self.port.rule.quiet_steps)

    def enough(self, steps: int) -> int:
        """In bfloat16, RAdam's early steps have bounds too wide to vouch for a short run."""
        return max(steps, 4 * self.port.rule.quiet_steps) if self.dtype == "bfloat16" else steps

    def needs_rule_to_take(self, shape: tuple[int, ...]) -> None:
        if not takes(self.port.rule, shape):
            raise NotRun(SkipKind.SUITE, f"try this under a rule that takes no shape {shape}")

    def variant_in(self, trial: Trial, name: str) -> Any:
        """The choice that the port was found to make."""
        if not hasattr(trial.rule, name):
            raise NotRun(SkipKind.SUITE, f"try this under a rule without {name}")
        return getattr(self.port.variants.rule_for(trial), name)

    def allows(self, dtype: str) -> bool:
        """Whether the port would take this case in another dtype."""
        is_refused = dtype in self.port.api.unpromised_dtypes and not self.port.runs_in(dtype)
        return not is_refused and not self.port.obstacle(replace(self.conditions, dtype=dtype))

    def start(self, trial: Trial | Recording, **options: Any) -> Training:
        """Build a new optimizer and variables. Given a recording, carry on from its end."""
        recording = trial if isinstance(trial, Recording) else Recording(trial)
        setup = Setup(self.mode, **options)
        self.started.append((recording.trial, setup))
        self.has_resumed = self.has_resumed or bool(recording.after)
        self._trainings.append(self._closing.enter_context(self.port.start(recording, setup)))
        return self._trainings[-1]

    def assert_follows_reference(self, trial: Trial, **options: Any) -> Training:
        training = self.start(trial, **options)
        self.assert_followed(training.finish())
        return training

    def assert_follows_at_length(self, shape: tuple[int, ...], *copies: int) -> None:
        """On variables that each have so many `copies` of the rows of this shape."""
        if not is_elementwise(self.port.rule):
            most = _MOST_ELEMENTS // int(np.prod(shape))
            shapes = [(shape[0] * min(count, most), *shape[1:]) for count in copies]
            self.assert_follows_reference(self.inputs.trial(shapes, self.few_steps))
            return
        # The rows repeat, so that the reference needs to run on only one copy.
        trial = self.inputs.trial([shape] * len(copies), self.few_steps, zeroed_share=1)
        recording = self.start(trial.tiled(*copies)).finish()
        self.assert_followed(recording.folded(trial, np.min))
        self.assert_followed(recording.folded(trial, np.max))

    def assert_followed(self, recording: Recording, **variants: Any) -> None:
        """`variants` override those that the port was found to have."""
        rule = replace(self.port.variants.rule_for(recording.trial), **variants)
        try:
            self._require_agreement(recording, rule, Precision.conforming)
        except Mismatch as mismatch:
            if mismatch.at.dtype != "float64":
                raise
            # What float32's rounding accounts for is a hazard, and would hide a fault's cause.
            narrowed = functools.partial(self.port.precision, allowed=Precision.narrowed)
            with contextlib.suppress(BlindCase):
                require_agreement(recording, rule, narrowed)
            fits = filter(None, map(self.port.variants.fit, recording.trial.shows))
            if not all(fit.exact for fit in fits):
                raise
            self.note_hazard(mismatch, NARROW_FLOAT64.headline, str(NARROW_FLOAT64.remedy))

    def note_hazard(self, what: Violation | PortError | str, headline: str, remedy: str) -> None:
        """The case goes on, so that a hazard hides no fault."""
        error = Violation(what) if isinstance(what, str) else what
        self.hazard = self.hazard or Told(error, headline, remedy=remedy)

    def assert_follows_if_sharp(self, trial: Trial) -> None:
        """For settings that the suite did not choose to make the bound narrow."""
        try:
            self.assert_follows_reference(trial)
        except BlindCase as blind:
            if blind.__cause__:
                raise
            raise NotRun(
                SkipKind.SUITE, "see a wrong step in a short run at these settings"
            ) from blind

    def assert_goes_downhill(self, trial: Trial) -> None:
        try:
            recording = self.start(trial).finish()
        except PortError as raised:
            raise NotRun(SkipKind.NOT_OFFERED, one_line(raised.error)) from raised
        require_direction(recording, self.port.variants.rule_for(trial))

    def relatives(self) -> Iterator[Case]:
        """The same case in each other mode, and with each other option or none."""
        port = self.port
        others = [replace(self, mode=mode) for mode in port.api.modes_for([Role.DISTINCT])]
        for options in [(), *([option] for option in port.offer.optional)]:
            others.append(replace(self, port=port.having(options)))
        return (c for c in others if c.axes != self.axes and not c.port.obstacle(c.conditions))

    @property
    def open_variants(self) -> list[dict[str, Any]]:
        """Each choice of the variants that no plain step tells apart."""
        return candidates(self.port.rule, "changes", self.port.implementation.variants)

    def assert_followed_in_one_way(self, ways: Iterable[tuple[Recording, dict[str, Any]]]) -> None:
        """Each way is a recording with its variants. If none holds, the first one fails."""
        first: Mismatch | None = None
        for recording, variants in ways:
            try:
                return self.assert_followed(recording, **variants)
            except Mismatch as mismatch:
                first = first or mismatch
            except (BlindCase, NotRun):
                # A way that is too blunt to judge by excuses nothing.
                if not first:
                    raise
        if first:
            raise first

    def assert_careful(self, recording: Recording, as_dtype: str | None = None) -> None:
        """Hold the port to the tighter bound of one without hazards, in its dtype or another."""
        if self.is_control:
            return self.assert_followed(recording)
        self.was_careful = True
        rule = self.port.variants.rule_for(recording.trial)
        self._require_agreement(recording, rule, lambda dtype: Precision.careful(as_dtype or dtype))

    def assert_followed_in(self, recording: Recording, dtype: str) -> None:
        """Hold the port to the looser bound of a narrower dtype."""
        rule, narrow = self.port.variants.rule_for(recording.trial), Precision.conforming(dtype)
        loose = replace(narrow, hides_weight=True, gradients=narrow.weight)
        with contextlib.suppress(BlindCase):
            require_agreement(recording, rule, lambda _: loose)

    def passes(self, attempt: Callable[[Case], object]) -> bool:
        with self, contextlib.suppress(Violation, PortError, NotRun, BlindCase):
            attempt(self)
            return True
        return False

    def follows(self, recording: Recording) -> bool:
        rule = self.port.variants.rule_for(recording.trial)
        return agrees(
            recording, rule, functools.partial(self.port.precision, allowed=Precision.conforming)
        )

    def is_careful(self, trial: Trial) -> bool:
        try:
            recording = self.start(trial).finish()
        except PortError:
            # The hazard checks report that.
            return False
        rule = self.port.variants.rule_for(recording.trial)
        return agrees(
            recording, rule, functools.partial(self.port.precision, allowed=Precision.careful)
        )

    def _require_agreement(self, recording: Recording, rule: Rule, allowed: PrecisionOf) -> None:
        precision = functools.lru_cache(maxsize=None)(
            functools.partial(self.port.precision, allowed=allowed)
        )
        try:
            require_agreement(recording, rule, precision)
        except Mismatch as mismatch:
            if any(QUANTISED in training.adapter.state_dtypes() for training in self._trainings):
                raise BlindCase(
                    "the port keeps state in 8 bits or fewer, for which there is no bound"
                ) from mismatch
            raise
        except BlindCase as blind:
            why = self._why_blunt(recording.trial)
            if self.check.is_basic or not why:
                raise
            raise NotRun(SkipKind.SUITE, f"see a wrong step {why}") from blind

    def _why_blunt(self, trial: Trial) -> str | None:
        """A bound that is too wide for any other reason is an error of the suite."""
        is_narrow = any(weight.dtype.endswith("16") for weight in trial.weights)
        if is_narrow and self.check.combinations and self.port.options:
            return "in 16 bits under these options"
        if any(self.port.storage(weight.dtype) != Storage() for weight in trial.weights):
            return "here, as the port keeps narrow slots or its own weights"
        is_narrow = is_narrow or bool(self.port.variants.rule_for(trial).narrowest_dtype())
        if is_narrow and not is_elementwise(trial.rule):
            return "in 16 bits here, where the errors of a whole tensor add up"
        return None

    @property
    def can_watch_gradients(self) -> bool:
        needs = replace(self.conditions, capabilities=(Capability.MUTABLE_GRADIENTS,)).needs
        return Role.UNTRACED in self.mode.roles and self.port.api.knows(self.mode, needs)

    def watching_gradients(self, training: Training) -> Recording:
        """Finish a training that was started through MUTABLE_GRADIENTS."""
        for step, gradients in enumerate(training.recording.trial.steps, 1):
            given: list[Any] = [getattr(g, "values", g) for g in gradients if not is_missing(g)]
            unchanged = map(np.array_equal, given, training.advance().adapter.last_gradients())
            if not all(unchanged):
                self.note_hazard(
                    f"step {step} changed a gradient in place",
                    "a step writes to its gradients",
                    "work on a copy, for the caller may log, accumulate or reuse a gradient",
                )
        return training.recording

    def require(self, condition: object, complaint: str) -> None:
        if not condition:
            raise Violation(complaint)
