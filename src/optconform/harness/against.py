"""Compare a recording with the steps of the plain port that `--against` names."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Sequence

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Role
from ..analysis.errors import BlindCase, NotRun, SkipKind
from ..analysis.inputs import TWO_SHAPES
from ..analysis.noise import ROUNDED_BETA, Play, usual_noise_in
from ..analysis.oracles import ByTwin
from ..analysis.sameness import NOISES, Apart, departs_alike, kind_of, share_apart
from ..analysis.trial import Path, Recording, Trial
from ..ports.blame import one_line
from ..ports.probing import inputs_for
from .declaration import FLOATS
from .plan import Plan
from .recall import Plainly, afresh
from .twins import Twins, lenient, unless_blind

_ONE_OF_EACH_KIND = ((8, 4), (16,), (6, 4, 3, 3))


class Against:
    """The comparison for one case, whose port must have been paired with a plain one."""

    def __init__(self, plan: Plan) -> None:
        assert plan.port.against
        self._plan, self._port, self._other = plan, plan.port, plan.port.against
        self._twins = Twins(plan)

    def require_steps(self, recording: Recording, twin: Plainly | None = None) -> Apart | None:
        """Compare with the plain port. Returns the difference if both lose it to 16 bits alike.

        Weights that the plain update already gets wrong are left to the check of that.
        """
        wrong = set() if self._plan.check.is_basic else self._wrong_kinds()
        weights = enumerate(recording.trial.weights)
        variables = [i for i, weight in weights if kind_of(weight.shape) not in wrong]
        if not variables:
            raise NotRun(SkipKind.OTHER_FAULT, "the plain update is wrong")
        with unless_blind():
            return self._compare(recording, twin or self._twins.plainly, variables)

    def _compare(
        self, recording: Recording, twin: Plainly, variables: Sequence[int]
    ) -> Apart | None:
        other, is_turned = self._other, self._is_turned()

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
        plays = lenient(theirs, recording.trial), False, lenient(ours)
        try:
            ByTwin(*plays, self._twins.reorders, self._usual_noise).require(recording, variables)
        except Apart as apart:
            self._twins.require_no_chance(apart, other, [theirs, ours])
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
            for port in (self._port, self._other):
                # There a constant is float32's in float64 too, so no run can measure its rounding.
                if "float64_accuracy" in port.api.stock_hazards:
                    found += [(kind_of(x), ROUNDED_BETA / NOISES) for x in _ONE_OF_EACH_KIND]
                with contextlib.suppress(PortError, NotRun):
                    found += usual_noise_in(
                        functools.partial(self._twins.plainly, port), trial
                    ).items()
            known[key] = dict(sorted(found))
        shares: dict[str, float] = known[key]
        return shares

    def _wrong_kinds(self) -> set[str]:
        """The kinds of weight that a check of the plain update will report as wrong.

        Those checks have no case in bfloat16 or under XLA, and so answer for no fault there.
        """
        plan, known = self._plan, self._port.known
        dtype = plan.dtype if plan.dtype in FLOATS else FLOATS[0]
        mode = plan.mode if Role.ORDINARY in plan.mode.roles else self._port.api.usual_mode
        key = "wrong kinds", dtype, plan.path, mode
        if key not in known:
            known[key], plain = set(), Against(replace(plan, dtype=dtype, mode=mode))
            inputs = inputs_for(self._port, dtype, plan.path, "control", **plan.settings_for(dtype))
            with contextlib.suppress(PortError, NotRun):
                recording = plain._twins.plainly(self._port, inputs.trial(TWO_SHAPES))
                for i, weight in enumerate(recording.trial.weights):
                    try:
                        with contextlib.suppress(BlindCase):
                            plain._compare(recording, plain._twins.plainly, [i])
                    except Apart:
                        known[key].update([kind_of(weight.shape), *["kernels"] * (i == 0)])
        wrong: set[str] = known[key]
        return wrong

    def _is_turned(self) -> bool:
        """A layer's matrix in one framework is its transpose in another, and a port may follow."""
        port, other = self._port, self._other
        axes = {each.api.framework.conventions.get("output_axis") for each in (port, other)}
        if axes == {0, 1} and "is turned" not in port.known:
            trial = inputs_for(port, "float32", Path.DENSE, "control").trial(steps=8)
            with contextlib.suppress(PortError):
                ours = port.record(trial, Setup(port.api.usual_mode))
                straight, turned = (
                    _turned_if(
                        way, other.record(_turned_if(way, ours).trial, self._twins.setup_of(other))
                    )
                    for way in (False, True)
                )
                port.known["is turned"] = (
                    share_apart(ours, turned, 0) < share_apart(ours, straight, 0) / 2
                )
        return bool(port.known.get("is turned"))


def _lost_alike(apart: Apart, theirs: Play) -> list[int]:
    """The weights that the plain port gets wrong in the same way, if it too runs in 16 bits.

    A wider weight can be among them, where a sum over all weights takes in a 16-bit one.
    """
    ours, trial = apart.recording, apart.recording.trial
    if any(weight.dtype.endswith("16") for weight in trial.weights):
        with contextlib.suppress(NotRun):
            twin, every = theirs(trial), range(len(trial.weights))
            return [i for i in every if departs_alike(ours, twin, apart.twin, i)]
    return []


def _turned_if(is_turned: bool, recording: Recording) -> Recording:
    return recording.turned() if is_turned else recording
