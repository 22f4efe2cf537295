"""What a check is handed: inputs, a way to run the port, and an oracle to ask."""

from __future__ import annotations

import contextlib
import pathlib
import tempfile
from dataclasses import replace
from typing import Any, Callable, Iterable, Iterator

import numpy as np

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Role
from ..analysis.comparison import Mismatch
from ..analysis.errors import BlindCase, Departure, NotRun, SkipKind, Violation
from ..analysis.oracles import ByRule
from ..analysis.results import Problem
from ..analysis.rules import is_elementwise, takes
from ..analysis.storage import Storage
from ..analysis.trial import Path, Recording, Trial, is_missing
from ..ports.blame import one_line
from ..ports.packing import packed_shape, packs
from ..ports.probing import claim_of, inputs_for, runs_in, storage_of
from ..ports.training import Journal, Training
from .against import Against
from .declaration import Basis
from .endings import Told
from .plan import Plan
from .recall import Plainly
from .twins import Twins

# Under a rule over a whole tensor. The bound of a longer sum would be too wide.
_MOST_ELEMENTS = 70_000
# Any float64 case can end in this hazard.
NARROW_FLOAT64 = Problem(
    "float64 weights get float32 accuracy",
    detail="",
    remedy="keep hyperparameters and compute each step's scalars and elements in float64",
)
KEEP_IN_FLOAT32 = "keep the state and arithmetic of 16-bit variables in float32"


class Case:
    """A plan while it runs. Leaving it as a context closes the optimizers that it has started."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.port, self.setting = plan, plan.port, plan.setting
        self.path, self.dtype, self.mode = plan.path, plan.dtype, plan.mode
        changed = {plan.setting.field: plan.setting.value} if plan.setting else {}
        self.seed = plan.seed_of_inputs
        changed = {**plan.settings_for(plan.dtype), **changed}
        self.inputs = inputs_for(plan.port, plan.dtype, plan.path, self.seed, **changed)
        self.inputs.alone = plan.alone
        self.started: list[tuple[Trial, Setup]] = []
        # It ends in this if nothing else goes wrong.
        self.hazard: Told | None = None
        self.was_careful = False
        self.twins = Twins(plan)
        # Words for the plainer cases whose failure would account for this one's.
        self.foundations: list[str] = []
        # All that was done to the optimizers of the latest attempt.
        self.journal: Journal = []
        # Whether the port is known to have packed its state here, and what was measured.
        self.ran_packed = False
        self.figures: dict[str, float] = {}
        self._open = contextlib.ExitStack()
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def __enter__(self) -> Case:
        return self

    def __exit__(self, *error: object) -> None:
        with self._folder or contextlib.nullcontext():
            self._open.close()

    @property
    def reference(self) -> ByRule:
        """For what only a formula can tell."""
        return ByRule(claim_of(self.port))

    def builds_on(self, *words: str) -> None:
        """Skip if the port declines, or is known to fail, the plainer cases with these words."""
        self.foundations += words
        plainer, port = replace(self.plan.conditions, labels=words), self.port.implementation
        reasons = {**port.unsupported, **port.known_failures}
        why = plainer.reason_in(
            {k: why for k, why in reasons.items() if set(k.split()) & set(words)}
        )
        if why:
            raise NotRun(SkipKind.DECLINED, why)

    @property
    def few_steps(self) -> int:
        """For a check of where a step lands, and not of its formula: each slot is used again."""
        return self.enough(3 + self.port.settings.quiet_steps)

    def enough(self, steps: int) -> int:
        """In bfloat16, RAdam's early steps have bounds too wide to vouch for a short run."""
        return max(steps, 4 * self.port.settings.quiet_steps) if self.dtype == "bfloat16" else steps

    def needs_rule_to_take(self, shape: tuple[int, ...]) -> None:
        if not takes(self.port.settings, shape):
            raise NotRun(SkipKind.SUITE, f"try this under a rule that takes no shape {shape}")

    def allows(self, dtype: str) -> bool:
        """Whether the port would take this case in another dtype."""
        is_refused = dtype in self.port.api.unpromised_dtypes and not runs_in(self.port, dtype)
        return not is_refused and not replace(self.plan.conditions, dtype=dtype).obstacle

    @property
    def also_runs_live(self) -> bool:
        modes = self.port.api.modes_for([Role.LIVE])
        return any(not replace(self.plan.conditions, mode=mode).obstacle for mode in modes)

    @property
    def may_batch(self) -> bool:
        """A class that was told to use none of its fast paths takes one weight at a time."""
        flags, named = self.mode.arguments, self.port.builder.parameters
        is_plain = not any(flags.values()) and all(name in named for name in flags)
        return Capability.BATCHES in self.port.api.has and not is_plain

    def start(self, trial: Trial, **options: Any) -> Training:
        """Build a new optimizer and variables. The `options` are those of `Setup`."""
        setup = Setup(self.mode, **options)
        self.started.append((trial, setup))
        return self._open.enter_context(self.port.start(trial, setup, self.journal))

    def empty_folder(self) -> pathlib.Path:
        """For one checkpoint at a time. A new folder, or a file written over, costs many steps."""
        self._folder = self._folder or tempfile.TemporaryDirectory()
        folder = pathlib.Path(self._folder.name)
        for file in folder.iterdir():
            file.unlink()
        return folder

    @contextlib.contextmanager
    def briefly(self) -> Iterator[None]:
        """What is started within is closed at its end."""
        earlier, self.journal = self._open, []
        try:
            with contextlib.ExitStack() as self._open:
                yield
        finally:
            self._open = earlier

    def assert_follows_reference(self, trial: Trial, **options: Any) -> Training:
        training = self.start(trial, **options)
        self.assert_followed(training.finish())
        return training

    def assert_follows_at_length(self, shape: tuple[int, ...], *copies: int) -> None:
        """On variables that each have so many `copies` of the rows of this shape."""
        if not is_elementwise(self.port.settings):
            most = _MOST_ELEMENTS // int(np.prod(shape))
            shapes = [(shape[0] * min(count, most), *shape[1:]) for count in copies]
            self.assert_follows_reference(self.inputs.trial(shapes, self.few_steps))
            return
        # The rows repeat, so that the reference needs to run on only one copy.
        trial = self.inputs.trial([shape] * len(copies), self.few_steps, zeroed_share=1)
        recording = self.start(trial.tiled(*copies)).finish()
        self.assert_followed(recording.folded(trial, np.min))
        self.assert_followed(recording.folded(trial, np.max))

    def assert_followed(self, recording: Recording, twin: Plainly | None = None) -> None:
        """By all that the check's basis names. A law's usual `twin` is the plain run."""
        basis = self.plan.check.basis
        if self.plan.has_rule:
            with self.and_exactly(recording, twin):
                self.assert_within_bound(recording)
        elif basis.is_law or not self.port.against:
            self.twins.require_law(recording, twin, is_exact=basis is Basis.EXACT_LAW)
        else:
            lost = Against(self.plan).require_steps(recording)
            if lost:
                headline = f"it loses accuracy in 16 bits, as {lost.twin_name} does"
                self.note_hazard(lost, headline, KEEP_IN_FLOAT32)

    @contextlib.contextmanager
    def and_exactly(
        self, recording: Recording, twin: Plainly | None, is_exact: bool = True
    ) -> Iterator[None]:
        """After the bound, an exact law asks its twin. On packed state it has only that."""
        is_exact_law = self.plan.check.basis is Basis.EXACT_LAW
        try:
            yield
        except NotRun as skip:
            if skip.kind is not SkipKind.PACKED or not is_exact_law:
                raise
            return self.twins.require_law(recording, twin, is_exact)
        if is_exact_law:
            with contextlib.suppress(NotRun):
                self.twins.require_law(recording, twin, is_exact)

    def agrees(self, recording: Recording) -> bool:
        if self.plan.has_rule:
            return self.reference.agrees(recording)
        with contextlib.suppress(Departure):
            self.twins.require_law(recording, is_exact=True)
            return True
        return False

    def assert_within_bound(self, recording: Recording, **variants: Any) -> None:
        """`variants` override those that the port was found to have."""
        with self._within_the_bounds_limits(recording.trial):
            narrow = self.reference.require(recording, **variants)
        if narrow:
            self.note_hazard(narrow, NARROW_FLOAT64.headline, str(NARROW_FLOAT64.remedy))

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

    def assert_followed_in_one_way(self, ways: Iterable[tuple[Recording, dict[str, Any]]]) -> None:
        """Each way is a recording with its variants. If none holds, the first one fails."""
        first: Mismatch | None = None
        for recording, variants in ways:
            try:
                return self.assert_within_bound(recording, **variants)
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
        if not self.plan.has_rule:
            return self.assert_followed(recording)
        if self.plan.is_control:
            return self.assert_within_bound(recording)
        self.was_careful = True
        with self._within_the_bounds_limits(recording.trial):
            self.reference.require_careful(recording, as_dtype)

    def assert_goes_downhill(self, trial: Trial) -> None:
        try:
            recording = self.start(trial).finish()
        except PortError as raised:
            raise NotRun(SkipKind.NOT_OFFERED, one_line(raised.error)) from raised
        self.reference.require_direction(recording)

    def passes_elsewhere(self, attempt: Callable[[Case], object]) -> bool:
        """In another mode, or with other options."""
        for plan in self.plan.relatives():
            with Case(plan) as other, contextlib.suppress(Violation, PortError, NotRun, BlindCase):
                attempt(other)
                return True
        return False

    @contextlib.contextmanager
    def _within_the_bounds_limits(self, trial: Trial) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            if self._comes_of_packing(mismatch):
                self.ran_packed = True
                raise NotRun(SkipKind.PACKED, "no bound holds on these weights") from mismatch
            raise
        except BlindCase as blind:
            why = self._why_blunt(trial)
            if self.plan.check.is_basic or not why:
                raise
            raise NotRun(SkipKind.SUITE, f"see a wrong step {why}") from blind

    def _comes_of_packing(self, mismatch: Mismatch) -> bool:
        """Most ports pack only after the step, so that their first one is still exact."""
        if claim_of(self.port).variants.are_only_nearest and packs(self.port, self.mode, (8, 4)):
            # Its variants were fitted to packed steps.
            return True
        weights = (self.started[-1][0] if self.started else mismatch.recording.trial).weights
        shape = weights[min(mismatch.variable, len(weights) - 1)].shape
        if not packs(self.port, self.mode, shape):
            return False
        if mismatch.step > 1:
            return True
        inputs = inputs_for(self.port, self.dtype, Path.DENSE, "first step")
        usual = inputs.trial([packed_shape(self.port, self.mode) or shape], 1)
        return not self.reference.agrees(self.port.record(usual, Setup(self.mode)))

    def _why_blunt(self, trial: Trial) -> str | None:
        """A bound that is too wide for any other reason is an error of the suite."""
        is_narrow = any(weight.dtype.endswith("16") for weight in trial.weights)
        if is_narrow and self.plan.check.combinations and self.port.options:
            return "in 16 bits under these options"
        if any(storage_of(self.port, weight.dtype) != Storage() for weight in trial.weights):
            return "here, as the port keeps narrow slots or its own weights"
        is_narrow = is_narrow or bool(self.reference.rule_for(trial).narrowest_dtype())
        if is_narrow and not is_elementwise(trial.settings):
            return "in 16 bits here, where the errors of a whole tensor add up"
        return None

    @property
    def can_watch_gradients(self) -> bool:
        watching = replace(self.plan.conditions, capabilities=(Capability.MUTABLE_GRADIENTS,))
        return Role.UNTRACED in self.mode.roles and watching.are_known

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

    def note_hazard(self, what: Violation | PortError | str, headline: str, remedy: str) -> None:
        """The case goes on, so that a hazard hides no fault."""
        error = Violation(what) if isinstance(what, str) else what
        self.hazard = self.hazard or Told(error, headline, remedy=remedy)

    def require(self, condition: object, complaint: str) -> None:
        if not condition:
            raise Violation(complaint)
