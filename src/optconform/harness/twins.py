"""Hold a recording to a twin: the port's own plain run, or that of another port."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Iterator, Sequence

from optconform.reference.fields import hyperparameters_of

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Role
from ..analysis.errors import BlindCase, NotRun, SkipKind, Violation
from ..analysis.inputs import TWO_SHAPES
from ..analysis.life import Group
from ..analysis.noise import Play, usual_noise_in
from ..analysis.oracles import ByTwin
from ..analysis.sameness import NOISES, Apart, departs_alike, kind_of, share_apart
from ..analysis.trial import Path, Recording, Trial, is_missing
from ..ports.blame import one_line
from ..ports.conditions import Conditions
from ..ports.port import Port
from ..ports.probing import inputs_for
from .plan import Plan
from .recall import Plainly, Recalled, afresh

_CHANGING_RATES = (
    Capability.RATE_ASSIGNED,
    Capability.RATE_AS_SCHEDULE,
    Capability.RATE_AS_VARIABLE,
)
# A random port is blamed only for being off by this share of its steps.
_GROSS = 0.5
_REPEATS = 4
_ONE_OF_EACH_KIND = ((8, 4), (16,), (6, 4, 3, 3))


class Twins:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._port = plan, plan.port
        self._reorders = plan.is_on_ranks or bool(plan.port.hardware.device)

    def setup_of(self, port: Port) -> Setup:
        return Setup(self._plan.mode if port is self._port else port.api.usual_mode)

    def plainly(self, port: Port, trial: Trial) -> Recording:
        """In groups or on a schedule only where the trial's settings call for that."""
        setup = self.setup_of(port)
        if trial.changes:
            own = enumerate(trial.changes[0])
            setup = replace(setup, groups=[Group((i,), settings) for i, settings in own])
        if callable(trial.settings.learning_rate):
            forms = (form for form in _CHANGING_RATES if form in port.api.has)
            setup = replace(setup, rate=next(forms, Capability.RATE_AS_SCHEDULE))
        self.require_offered(port, trial, setup)
        return port.record(trial.summed(), setup)

    def require_offered(self, port: Port, trial: Trial, setup: Setup) -> None:
        """The port under test has had its own cases chosen to suit it."""
        if port is self._port:
            return
        needs = [setup.rate] if setup.rate else []
        needs += [Capability.GROUPS] * (len(setup.groups) > 1)
        if any(is_missing(gradient) for step in trial.steps for gradient in step):
            needs.append(Capability.MISSING_GRADIENTS)
        if trial.settings.lr_multiplier:
            needs.append(Capability.MULTIPLIERS)
        usual, now = self._port.settings, trial.settings
        changed = [x for x in hyperparameters_of(usual) if getattr(now, x) != getattr(usual, x)]
        for dtype in {weight.dtype for weight in trial.weights}:
            conditions = Conditions(
                port, self._plan.path, dtype, setup.mode, (*needs,), (*changed,)
            )
            lacking = [need for need in conditions.needs if not port.api.knows(setup.mode, [need])]
            why = conditions.obstacle or ", ".join(map(str, lacking))
            if why:
                what = str(why).partition(": ")[2] or why
                raise NotRun(SkipKind.NOT_OFFERED, f"{what}, by {port.label}")

    def require_law(
        self,
        recording: Recording,
        twin: Plainly | None = None,
        is_exact: bool = False,
        variables: Sequence[int] | None = None,
    ) -> None:
        twin = twin or Recalled(self.plainly, self._plan.mode.name)
        play = functools.partial(afresh(twin), self._port)
        with _unless_blind():
            try:
                recall = _lenient(functools.partial(twin, self._port), recording.trial)
                itself = self._other_code_of(recording)
                ByTwin(recall, is_exact, itself, self._reorders).require(recording, variables)
            except Apart as apart:
                if is_exact and self.sums_in_any_order(play, apart.twin):
                    return ByTwin(play).require(recording, variables)
                first, apart.twin = apart.twin, play(recording.trial)
                if not apart.twin.is_like(first, not self._port.hardware.device):
                    raise NotRun(SkipKind.OTHER_FAULT, "equal runs differ") from apart
                # A traced function has its own stream of random numbers, which no seed rewinds.
                if not is_exact or Role.UNTRACED not in self._plan.mode.roles:
                    self._require_no_chance(apart, self._port, [play])
                raise

    def sums_in_any_order(self, play: Play, first: Recording) -> bool:
        """Equal runs on an accelerator may round differently, and then only its noise can judge."""
        again = (play(first.trial) for _ in range(_REPEATS if self._port.hardware.device else 0))
        return not all(first.is_like(other, exactly=True) for other in again)

    def _other_code_of(self, recording: Recording) -> Play | None:
        """A compiled or fused step has noise that its twin lacks, as from float32 scalars."""
        port, setup = self._port, recording.source and recording.source.setup
        if not setup:
            return None
        is_usual = Capability.COMPILE not in setup.through and setup.mode is port.api.usual_mode
        if is_usual and not port.hardware.device:
            return None
        return _lenient(lambda trial: port.record(trial, setup))

    def require_steps_of_the_other(
        self, recording: Recording, twin: Plainly | None = None
    ) -> Apart | None:
        """Compare with the plain port. Returns the difference if both lose it to 16 bits alike.

        Weights that the plain update already gets wrong are left to the check of that.
        """
        wrong = set() if self._plan.check.is_basic else self._wrong_kinds()
        weights = enumerate(recording.trial.weights)
        variables = [i for i, weight in weights if kind_of(weight.shape) not in wrong]
        if not variables:
            raise NotRun(SkipKind.OTHER_FAULT, "the plain update is wrong")
        with _unless_blind():
            return self._compare(recording, twin or self.plainly, variables)

    def _compare(
        self, recording: Recording, twin: Plainly, variables: Sequence[int]
    ) -> Apart | None:
        other = self._port.against
        assert other
        is_turned = self._is_turned()

        def as_given(trial: Trial, twin: Plainly = twin) -> Recording:
            turned = _turned_if(is_turned, Recording(trial)).trial
            try:
                return _turned_if(is_turned, twin(other, turned))
            except PortError as raised:
                why = f"what {other.label} raises on ({one_line(raised.error)})"
                raise NotRun(SkipKind.NOT_OFFERED, why) from raised

        def theirs(trial: Trial, twin: Plainly = twin) -> Recording:
            # Two ports need not round alike in 16 bits, so the plain one runs in 32.
            weights = [
                replace(w, dtype="float32") if w.dtype.endswith("16") else w for w in trial.weights
            ]
            return as_given(replace(trial, weights=weights), twin)

        ours = functools.partial(twin, self._port)
        plays = _lenient(theirs, recording.trial), False, _lenient(ours)
        try:
            ByTwin(*plays, self._reorders, self._usual_noise).require(recording, variables)
        except Apart as apart:
            self._require_no_chance(apart, other, [theirs, ours])
            apart.twin_name = other.label
            alike = _lost_alike(apart, as_given)
            if apart.variable in alike:
                with contextlib.suppress(BlindCase):
                    self._compare(recording, twin, [i for i in variables if i not in alike])
                return apart
            apart.twin = theirs(recording.trial, afresh(twin))
            raise
        return None

    def _usual_noise(self) -> dict[str, float]:
        """That of the noisier of the two ports, for each kind of weight."""
        known, key = self._port.known, ("usual noise", self._plan.mode)
        if key not in known:
            inputs, found = inputs_for(self._port, "float32", Path.DENSE, "noise"), []
            trial = inputs.trial(_ONE_OF_EACH_KIND, 4 + self._port.settings.quiet_steps)
            for port in filter(None, [self._port, self._port.against]):
                with contextlib.suppress(PortError, NotRun):
                    found += usual_noise_in(functools.partial(self.plainly, port), trial).items()
            known[key] = dict(sorted(found))
        shares: dict[str, float] = known[key]
        return shares

    def _plain_recording(self) -> Recording:
        dtype, path = self._plan.dtype, self._plan.path
        inputs = inputs_for(self._port, dtype, path, "control", **self._plan.settings_for(dtype))
        return self.plainly(self._port, inputs.trial(TWO_SHAPES))

    def _wrong_kinds(self) -> set[str]:
        plan, known = self._plan, self._port.known
        key = "wrong kinds", plan.dtype, plan.path, plan.mode
        if key not in known:
            known[key] = set()
            with contextlib.suppress(PortError, NotRun):
                recording = self._plain_recording()
                for i, weight in enumerate(recording.trial.weights):
                    try:
                        with contextlib.suppress(BlindCase):
                            self._compare(recording, self.plainly, [i])
                    except Apart:
                        known[key].update([kind_of(weight.shape), *["kernels"] * (i == 0)])
        wrong: set[str] = known[key]
        return wrong

    def _is_turned(self) -> bool:
        """A layer's matrix in one framework is its transpose in another, and a port may follow."""
        port, other = self._port, self._port.against
        assert other
        axes = {each.api.framework.conventions.get("output_axis") for each in (port, other)}
        if axes == {0, 1} and "is turned" not in port.known:
            trial = inputs_for(port, "float32", Path.DENSE, "control").trial(steps=8)
            with contextlib.suppress(PortError):
                ours = port.record(trial, Setup(port.api.usual_mode))
                straight, turned = (
                    _turned_if(way, other.record(_turned_if(way, ours).trial, self.setup_of(other)))
                    for way in (False, True)
                )
                port.known["is turned"] = (
                    share_apart(ours, turned, 0) < share_apart(ours, straight, 0) / 2
                )
        return bool(port.known.get("is turned"))

    def _require_no_chance(self, apart: Apart, port: Port, plays: Sequence[Play]) -> None:
        """Random numbers may fall to other elements in another layout, mode or port."""
        trial, i, shares = apart.recording.trial, apart.variable, [0.0]
        reseeded = replace(trial, seed=trial.seed + 1)
        with contextlib.suppress(PortError, Violation, NotRun):
            shares += [share_apart(play(reseeded), play(trial), i) for play in plays]
            # A draw may decide only a rare step, which one other seed need not show.
            shares.append(_GROSS / NOISES * self._draws(self._port, trial))
            # A generator of its own shows only in that two equal weights part.
            shares.append(self._share_between_copies(port, trial, i))
        if apart.share <= NOISES * max(shares):
            raise NotRun(SkipKind.SUITE, "tell a wrong step from its random ones here") from apart

    def _draws(self, port: Port, trial: Trial) -> bool:
        ends = []
        for seed in (0, 1):
            plain = replace(trial, settings=port.settings, changes=(), seed=seed)
            with port.start(plain, self.setup_of(port)) as training:
                ends.append([*training.finish().after[-1], *training.adapter.state()])
        return any(x.tobytes() != y.tobytes() for x, y in zip(*ends))

    def _share_between_copies(self, port: Port, trial: Trial, variable: int) -> float:
        count = len(trial.weights)
        copies = replace(
            trial,
            weights=[*trial.weights, replace(trial.weights[variable], name="copy/kernel")],
            steps=[[*step, step[variable]] for step in trial.steps],
            settings=port.settings,
            changes=(),
        )
        both = self.plainly(port, copies)
        last = Recording(
            copies, *([[x[count]] * count for x in xs] for xs in (both.before, both.after))
        )
        return share_apart(last, both, variable)


def _lenient(play: Play, but: Trial | None = None) -> Play:
    """Wrap `play` for measuring noise, where an input that it refuses just adds no allowance."""

    def lenient(trial: Trial) -> Recording:
        try:
            return play(trial)
        except (PortError, NotRun) as refusal:
            if trial is but:
                raise
            raise BlindCase("on changed inputs") from refusal

    return lenient


def _lost_alike(apart: Apart, theirs: Play) -> list[int]:
    """The 16-bit weights that the plain port, run in their dtype, gets wrong in the same way."""
    ours, trial = apart.recording, apart.recording.trial
    narrow = [i for i, weight in enumerate(trial.weights) if weight.dtype.endswith("16")]
    if apart.variable in narrow:
        with contextlib.suppress(NotRun):
            twin = theirs(trial)
            return [i for i in narrow if departs_alike(ours, twin, apart.twin, i)]
    return []


def _turned_if(is_turned: bool, recording: Recording) -> Recording:
    return recording.turned() if is_turned else recording


@contextlib.contextmanager
def _unless_blind() -> Iterator[None]:
    try:
        yield
    except BlindCase as blind:
        raise NotRun(SkipKind.SUITE, f"see a wrong step {blind}") from blind
