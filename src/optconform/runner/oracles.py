"""What judges a recording: a rule, the optimizer's own plain run, or another optimizer."""

from __future__ import annotations

import abc
import contextlib
import functools
import itertools
from dataclasses import dataclass, replace
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence, cast

import numpy as np

from optconform.reference import Rule
from optconform.reference.bound import Bounded
from optconform.reference.fields import hyperparameters_of
from optconform.reference.precision import FORMATS, Precision

from ..adapters.base import Setup, device_name
from ..adapters.capabilities import Capability, Mode, Role
from ..errors import (
    QUANTIZED_STATE,
    Ending,
    Failure,
    Inconclusive,
    PortError,
    assert_all,
    failure_of,
)
from ..events import Group
from ..inputs import cached
from ..numerics.expected import PrecisionOf, expected_steps
from ..numerics.noise import Recorder, constant_rounding, rounding_noise, typical_noise
from ..numerics.sameness import (
    KEEP_IN_FLOAT32,
    NOISES,
    ROUNDED_BETA,
    STRIDES,
    TOO_LOOSE,
    Mismatch,
    RunsDiffer,
    agrees,
    are_identical,
    assert_as_long,
    assert_identical,
    assert_within_bound,
    assert_within_noise,
    root_mean_square,
    share_apart,
)
from ..numerics.variants import candidates
from ..port.conditions import Conditions
from ..port.fitting import inputs_for, is_quantized, precision_for, quantized_shape, variants_for
from ..port.port import Port, Training
from ..port.probing import random_noise
from ..trial import Path, Recording, Trial, is_16_bit, kind_of
from ..unreached import unmeasured
from .declaration import Basis

# Makes the run that a recording is compared with, of this optimizer or of another, in this mode.
Baseline = Callable[[Port, Mode, Trial], Recording]
# A matrix, a vector and a kernel.
_KINDS = ((8, 4), (16,), (6, 4, 3, 3))
NARROW_FLOAT64 = (
    "float64 weights get float32 accuracy",
    "keep hyperparameters and compute each step's scalars and elements in float64",
)


def plain_run(port: Port, mode: Mode, trial: Trial) -> Recording:
    """Record a trial with nothing around its steps, and with each row of a gradient named once.

    It is in groups, or on a schedule, only where the trial's settings call for that.
    """
    alike = itertools.groupby(enumerate(trial.changes[0] if trial.changes else ()), lambda x: x[1])
    groups = [Group(tuple(i for i, _ in own), settings) for settings, own in alike]
    rate = port.api.changing_rate if callable(trial.settings.learning_rate) else None
    return port.record(trial.summed(), Setup(mode, groups=groups or (), rate=rate))


@dataclass(frozen=True)
class Oracle(abc.ABC):
    """Judges the recordings of one optimizer in one mode."""

    port: Port
    mode: Mode

    @abc.abstractmethod
    def assert_matches(self, recording: Recording, baseline: Baseline = plain_run) -> None:
        """Raise a `Failure` if the steps are wrong, and `Inconclusive` if that could not show.

        An oracle that compares two runs makes the second one with `baseline`.
        """

    def expects(self, trial: Trial) -> bool:
        """Whether the optimizer must take this trial's dtype and settings."""
        return False


@dataclass(frozen=True)
class ByRule(Oracle):
    """Compares each step with the rule's, within the bound of a precision that is `allowed`."""

    allowed: PrecisionOf = Precision.conforming
    # Variants to try in place of those that were fitted. Any one of these choices may match.
    choices: Sequence[Mapping[str, Any]] = ()

    def expects(self, trial: Trial) -> bool:
        return True

    def rule_for(self, trial: Trial) -> Rule:
        return variants_for(self.port).rule_for(trial)

    def choices_of(self, kind: str) -> list[dict[str, Any]]:
        """Return every choice of the variants of one kind.

        No plain step shows the kind "changes", and no probe the kind "none".
        """
        variants = variants_for(self.port)
        return candidates(variants.rule, kind, variants.pinned)

    def assert_matches(self, recording: Recording, baseline: Baseline = plain_run) -> None:
        errors: list[Ending] = []
        for trial in (recording.trial, *recording.trial.alternatives):
            choices = self.choices or (self.choices_of("changes") if trial.changes else [{}])
            for choice, unseen in itertools.product(choices, self.choices_of("none")):
                try:
                    rule = replace(self.rule_for(trial), **choice, **unseen)
                    return self._assert_within(replace(recording, trial=trial), rule)
                except (Mismatch, Inconclusive) as error:
                    errors.append(error)
        hazards = [error for error in errors if isinstance(error, Failure) and error.remedy]
        raise (hazards or errors)[0]

    def for_evaluation(self, recording: Recording) -> Iterator[tuple[Bounded, bool]]:
        """Yield what the rule may evaluate one vector with at the end, and if a slot holds that."""
        precision = precision_for(self.port, self.allowed)
        for choice in self.choices_of("none"):
            rule = replace(self.rule_for(recording.trial), **choice)
            *_, last = expected_steps(recording, rule, precision)
            trained = Bounded.exact(last.after, precision(last.dtype))
            wanted = rule.evaluated(trained.rounded(trained.precision.weight), last.state)
            yield wanted, any(wanted is slot for slot in last.state.slots.values())

    def _assert_within(self, recording: Recording, rule: Rule) -> None:
        """Assert right steps. No bound holds on a weight whose state is quantized."""
        try:
            self._assert_accurate(recording, rule)
        except Mismatch as mismatch:
            others = None if mismatch.remedy else self._unquantized_beside(mismatch)
            if others is None:
                raise
            self._assert_accurate(recording, rule, others)
            raise Inconclusive("no bound holds on these weights", QUANTIZED_STATE) from None

    def _assert_accurate(
        self, recording: Recording, rule: Rule, only: Sequence[int] | None = None
    ) -> None:
        """Assert steps within the bound. float32 accuracy in float64 is only a hazard."""
        precision = precision_for(self.port, self.allowed, _device_of(recording))
        try:
            assert_within_bound(recording, rule, precision, only)
        except Mismatch as mismatch:
            if mismatch.at.dtype != "float64" or self.allowed != Precision.conforming:
                raise
            # Raise a fault's own mismatch, beyond float32's rounding, which would hide its cause.
            with contextlib.suppress(Inconclusive):
                assert_within_bound(
                    recording, rule, precision_for(self.port, Precision.narrowed), only
                )
            fits = filter(None, map(variants_for(self.port).fit, recording.trial.shows))
            raise (
                mismatch.labelled(*NARROW_FLOAT64) if all(x.exact for x in fits) else mismatch
            ) from None

    def _unquantized_beside(self, mismatch: Mismatch) -> list[int] | None:
        """Return the weights that can still be judged, if quantized state explains a mismatch."""
        port = self.port.having(())
        shapes = [weight.shape for weight in mismatch.recording.source.trial.weights]
        # Variants that were fitted to quantized steps can judge no weight.
        if variants_for(port).are_only_nearest and is_quantized(port, self.mode, (8, 4)):
            return []
        if not is_quantized(port, self.mode, shapes[mismatch.variable]):
            return None
        if mismatch.step == 1:
            # Most optimizers quantize only after a step, so that their first one is still exact.
            shape = quantized_shape(port, self.mode) or shapes[mismatch.variable]
            trial = inputs_for(self.port, mismatch.at.dtype).trial([shape], 1)
            if agrees(
                self.port.record(trial, Setup(self.mode)), self.rule_for(trial), mismatch.precision
            ):
                return None
        return [i for i, shape in enumerate(shapes) if not is_quantized(port, self.mode, shape)]


@dataclass(frozen=True)
class ByOwnRun(Oracle):
    """Compares the steps with those of the same optimizer, run in another way.

    If it `is_exact`, both runs do the same arithmetic, and must be equal bit for bit. That needs an
    optimizer that repeats itself, as one on an accelerator or with its own entropy may not.
    Otherwise they may differ by its noise, which is larger if one run `reorders` its sums.
    """

    is_exact: bool = False
    reorders: bool = False
    # The variables to compare, if not all.
    variables: Sequence[int] = ()

    def assert_matches(self, recording: Recording, baseline: Baseline = plain_run) -> None:
        port, trial = self.port, recording.trial
        record = functools.partial(baseline, port, self.mode)
        twin, variables = record(trial), self.variables or range(len(trial.weights))
        # A traced function has its own stream of random numbers, which no seed rewinds.
        can_rewind = Role.UNTRACED in self.mode.roles or not port.profile.is_random
        again = (
            are_identical(twin, record(trial)) for _ in range(4 if port.hardware.device else 1)
        )
        if self.is_exact and (are_identical(recording, twin) or (can_rewind and all(again))):
            return assert_identical(recording, twin, variables)
        recorders: list[Recorder] = [record]
        setup = recording.source and recording.source.setup
        # A compiled or fused step has noise that the plain one lacks, as from float32 scalars.
        if setup and (
            device_name(setup)
            or setup.mode is not port.api.usual_mode
            or Capability.COMPILE in setup.through
        ):
            recorders.append(lambda x: port.record(x, setup))

        def more() -> Iterator[list[np.ndarray]]:
            if recorders[1:]:
                yield from _typical_noise(twin, _typical_shares(port, self.mode))
            yield from random_noise(port, trial)

        noise = _noise(recorders, trial, self.reorders or bool(port.hardware.device), more())
        return assert_within_noise(recording, twin, variables, noise)


@dataclass(frozen=True)
class ByPlainRun(Oracle):
    """Compares the steps with the optimizer's own, in the usual mode and in float32."""

    def assert_matches(self, recording: Recording, baseline: Baseline = plain_run) -> None:
        usual, trial = self.port.api.usual_mode, recording.trial
        if all(weight.dtype == "float32" for weight in trial.weights):
            return ByOwnRun(self.port, usual).assert_matches(recording, baseline)
        # Both take each step from the same weights, so rounding those costs neither anything.
        forced = [[FORMATS["float32"].round(x) for x in step] for step in recording.before]
        twin = baseline(self.port, usual, replace(trial.in_dtype("float32"), forced_weights=forced))
        return assert_as_long(recording, twin)


@dataclass(frozen=True)
class ByFormulaAndLaws(Oracle):
    """Adds the laws to a formula. They can fail a case, and cannot pass it in the formula's place.

    Steps within a rule's bound agree with one another too, so a rule needs the laws only where its
    bound is too loose.
    """

    formula: Oracle

    def expects(self, trial: Trial) -> bool:
        return self.formula.expects(trial)

    def assert_matches(self, recording: Recording, baseline: Baseline = plain_run) -> None:
        def assert_lawful() -> None:
            with contextlib.suppress(Inconclusive):
                ByPlainRun(self.port, self.mode).assert_matches(recording, baseline)

        assert_right = functools.partial(self.formula.assert_matches, recording, baseline)
        if not self.port.rule_name:
            return assert_all([assert_right, assert_lawful], needs_each=True)
        try:
            return assert_right()
        except Inconclusive:
            assert_lawful()
            raise


@dataclass(frozen=True)
class ByOther(Oracle):
    """Compares the steps with those of the plain optimizer that `--against` names."""

    other: Port

    @unmeasured()
    def expects(self, trial: Trial) -> bool:
        with contextlib.suppress(Inconclusive):
            self._require_offered(trial)
            self._record(plain_run, replace(trial, steps=trial.steps[:1]))
            return True
        return False

    @unmeasured()
    def assert_matches(self, recording: Recording, baseline: Baseline = plain_run) -> None:
        def theirs(trial: Trial) -> Recording:
            # Two optimizers need not round alike in 16 bits, so the plain one runs in 32.
            weights = [
                replace(w, dtype="float32") if is_16_bit(w.dtype) else w for w in trial.weights
            ]
            return self._record(baseline, replace(trial, weights=weights))

        trial, ours = recording.trial, functools.partial(baseline, self.port, self.mode)
        self._require_offered(trial)
        twin, device = theirs(trial), _device_of(recording)
        if device != self.port.hardware.device:
            # A card has noise of its own, as from TF32.
            ours = functools.partial(self.port.record, setup=recording.source.setup)
        more = itertools.chain(self._usual_noise(twin), random_noise(self.other, twin.trial))
        try:
            noise = _noise([theirs, ours], trial, bool(device), more)
            assert_within_noise(recording, twin, range(len(trial.weights)), noise)
        except RunsDiffer as first:
            differences, narrow = [first, *first.others], None
            for each in differences:
                each.twin_name, each.is_formula = self.other.label, True
            if any(is_16_bit(weight.dtype) for weight in trial.weights):
                with contextlib.suppress(Inconclusive):
                    narrow = self._record(baseline, trial)
            own = [x for x in differences if not (narrow and _is_lost_alike(x, narrow))]
            if not own:
                raise first.labelled(
                    f"it loses accuracy in 16 bits, as {self.other.label} does", KEEP_IN_FLOAT32
                ) from None
            own[0].others = own[1:]
            raise own[0] from None

    @unmeasured()
    def raises_alike(self, training: Training) -> bool:
        """Whether the plain optimizer takes the steps that this one took, and then raises too."""
        trial, taken = training.trial, len(training.recording.after)

        def run(steps: int) -> None:
            self._require_offered(trial)
            first = replace(trial, steps=trial.steps[:steps])
            plain_run(self.other, self.other.api.usual_mode, first)

        return (
            taken > 0
            and isinstance(failure_of(lambda: run(taken + 1)), PortError)
            and not failure_of(lambda: run(taken))
        )

    def _usual_noise(self, twin: Recording) -> Iterator[list[np.ndarray]]:
        sides = (self.port, self.mode), (self.other, self.other.api.usual_mode)
        # Keras and TensorFlow round a constant to float32 in float64 too, which no run can measure.
        is_rounded = any("float64_accuracy" in port.api.stock_hazards for port, _ in sides)
        least = dict.fromkeys(map(kind_of, _KINDS), ROUNDED_BETA / NOISES if is_rounded else 0)
        yield from _typical_noise(twin, least, *(_typical_shares(*side) for side in sides))

    def _record(self, baseline: Baseline, trial: Trial) -> Recording:
        other, mode = self.other, self.other.api.usual_mode
        try:
            if _is_transposed(self.port, other):
                return baseline(other, mode, trial.transposed()).transposed()
            return baseline(other, mode, trial)
        except Ending as error:
            raise Inconclusive(f"{other.label} cannot run this ({error})") from error

    def _require_offered(self, trial: Trial) -> None:
        """Raise `Inconclusive` if the other optimizer lacks something that the trial needs."""
        other, usual, settings = self.other, self.port.settings, trial.settings
        features = {
            Capability.SPARSE: "sparse" in trial.shows,
            Capability.MISSING_GRADIENTS: "gaps" in trial.shows,
            Capability.GROUPS: any(len(set(map(repr, step))) > 1 for step in trial.changes),
            Capability.MULTIPLIERS: settings.lr_multiplier,
            other.api.changing_rate: callable(settings.learning_rate),
        }
        needed = tuple(feature for feature, is_used in features.items() if is_used)
        changed = [
            x for x in hyperparameters_of(usual) if getattr(settings, x) != getattr(usual, x)
        ]
        obstacle = Conditions(
            other, Path.DENSE, "float32", other.api.usual_mode, needed, (*changed,)
        ).obstacle
        lacking = (
            obstacle.why
            if obstacle
            else ", ".join(str(x) for x in needed if x not in other.api.has)
        )
        if lacking:
            raise Inconclusive(f"{other.label} does not offer {lacking}")


def _device_of(recording: Recording) -> str | None:
    return device_name(recording.source.setup) if recording.source else None


def _typical_noise(twin: Recording, *shares: Mapping[str, float]) -> Iterator[list[np.ndarray]]:
    """Yield the largest of some `_typical_shares`, scaled to these steps."""
    sample = []
    for i, weight in enumerate(twin.trial.weights):
        moves = twin.moves(i).reshape(len(twin.after), -1)
        share = max(each.get(kind_of(weight.shape), 0) for each in shares)
        sample.append(np.broadcast_to(share * root_mean_square(moves)[:, None], moves.shape))
    yield sample


@cached
def _typical_shares(port: Port, mode: Mode) -> dict[str, float]:
    """Return an optimizer's noise on ordinary weights, as a share of a step, by kind of weight."""
    with contextlib.suppress(Ending):
        trial = inputs_for(port, seed="noise").trial(_KINDS, 4 + port.settings.quiet_steps)
        return typical_noise(functools.partial(plain_run, port, mode), trial)
    return {}


@cached
def _is_transposed(port: Port, other: Port) -> bool:
    """Whether two optimizers of different frameworks agree better on transposed weights."""
    if {each.api.framework.conventions.get("output_axis") for each in (port, other)} != {0, 1}:
        return False
    trial = inputs_for(port, seed="control").trial(steps=8)
    ours = port.try_record(trial)
    straight, turned = map(other.try_record, (trial, trial.transposed()))
    if not (ours and straight and turned):
        return False
    gaps = [share_apart(ours.moves(0), x.moves(0)) for x in (straight, turned.transposed())]
    return gaps[1] < gaps[0] / 2


def _is_lost_alike(difference: RunsDiffer, narrow: Recording) -> bool:
    """Whether the other optimizer, run in 16 bits itself, departs from float32 as ours does."""
    runs = difference.recording, narrow, difference.twin
    mine, theirs, right = (run.moves(difference.variable) for run in runs)
    is_finite = np.isfinite(theirs)
    # Where both break down, that is what they have lost, and the rest need only be near.
    lost = np.linalg.norm((theirs - right if is_finite.all() else theirs / NOISES)[is_finite])
    is_near = np.linalg.norm(mine[is_finite] - theirs[is_finite]) <= TOO_LOOSE * lost
    return bool(is_near and np.array_equal(np.isfinite(mine), is_finite))


def _noise(
    recorders: Sequence[Recorder],
    trial: Trial,
    reorders: bool,
    more: Iterable[Sequence[np.ndarray]],
) -> Iterator[Sequence[np.ndarray]]:
    """Yield samples of the rounding noise of each side, the twin first, and then `more`.

    A side that cannot take the changed inputs adds no allowance.
    """
    is_narrow = any(is_16_bit(weight.dtype) for weight in trial.weights)
    for stride, record in itertools.product(
        STRIDES[3:] if is_narrow else STRIDES[: 2 + reorders], recorders
    ):
        with contextlib.suppress(Ending):
            sample = rounding_noise(record, trial, stride)
            # That the side under test breaks down is no reason to allow it to.
            yield (
                sample
                if record is recorders[0]
                else [np.where(np.isfinite(x), x, 0) for x in sample]
            )
    # The same code would round its constants alike.
    for record in recorders if len(recorders) > 1 else ():
        with contextlib.suppress(Ending):
            wide = replace(trial.in_dtype("float64"), default_dtype="float64")
            yield list(constant_rounding(record(trial), record(wide)))
    with contextlib.suppress(Ending):
        yield from more


def oracles_for(port: Port, mode: Mode, basis: Basis, is_exact: bool = False) -> list[Oracle]:
    """Choose the oracles of a check. If it `is_exact`, its baseline does the same arithmetic."""
    exact, formula = ByOwnRun(port, mode, is_exact=True), None
    if port.rule_name and basis is not Basis.OWN_RUN:
        formula = cast(Oracle, ByRule(port, mode))
    elif port.against and not basis.is_law:
        formula = ByOther(port, mode, port.against)
    if basis is Basis.STRONGEST:
        strongest = ByFormulaAndLaws(port, mode, formula) if formula else ByPlainRun(port, mode)
        return [exact, strongest] if is_exact else [strongest]
    if formula:
        return [formula, exact] if basis is Basis.EXACT_LAW else [formula]
    return [ByOwnRun(port, mode, is_exact or basis is Basis.EXACT_LAW)]
