"""Play twins, and compare a recording with the port's own. `against` compares with another's."""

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
from ..analysis.life import Group
from ..analysis.noise import Play
from ..analysis.oracles import ByTwin
from ..analysis.sameness import NOISES, Apart, share_apart
from ..analysis.trial import Recording, Trial, is_missing
from ..ports.conditions import Conditions
from ..ports.port import Port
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


class Twins:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._port = plan, plan.port
        self.reorders = plan.is_on_ranks or bool(plan.port.hardware.device)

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
        with unless_blind():
            try:
                recall = lenient(functools.partial(twin, self._port), recording.trial)
                itself = self._other_code_of(recording)
                ByTwin(recall, is_exact, itself, self.reorders).require(recording, variables)
            except Apart as apart:
                if is_exact and self.sums_in_any_order(play, apart.twin):
                    return ByTwin(play).require(recording, variables)
                first, apart.twin = apart.twin, play(recording.trial)
                if not apart.twin.is_like(first, not self._port.hardware.device):
                    raise NotRun(SkipKind.OTHER_FAULT, "equal runs differ") from apart
                # A traced function has its own stream of random numbers, which no seed rewinds.
                if not is_exact or Role.UNTRACED not in self._plan.mode.roles:
                    self.require_no_chance(apart, self._port, [play])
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
        return lenient(lambda trial: port.record(trial, setup))

    def require_no_chance(self, apart: Apart, port: Port, plays: Sequence[Play]) -> None:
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


def lenient(play: Play, but: Trial | None = None) -> Play:
    """Wrap `play` for measuring noise, where an input that it refuses just adds no allowance."""

    def play_if_taken(trial: Trial) -> Recording:
        try:
            return play(trial)
        except (PortError, NotRun) as refusal:
            if trial is but:
                raise
            raise BlindCase("on changed inputs") from refusal

    return play_if_taken


@contextlib.contextmanager
def unless_blind() -> Iterator[None]:
    try:
        yield
    except BlindCase as blind:
        raise NotRun(SkipKind.SUITE, f"see a wrong step {blind}") from blind
