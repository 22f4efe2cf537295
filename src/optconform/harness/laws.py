"""The words in which the laws are written."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..analysis.errors import BlindCase, NotRun, SkipKind, Violation
from ..analysis.oracles import ByTwin
from ..analysis.sameness import Apart, require_equal
from ..analysis.trial import Recording, Trial, are_equal
from ..ports.blame import one_line
from ..ports.port import Port
from ..ports.training import Training
from .case import Case
from .endings import Told
from .playing import evaluating
from .recall import Plainly

# Factored, low-rank and packed state starts only at some rank or size.
WEIGHTS = {
    "small": [(8, 4), (7,), (4, 8), (6, 4, 3, 3), (4, 3, 5), (1,), (9, 1)],
    "large": [(264, 256), (130,)],
}


class Untrue(Violation):
    """`claim` is what should hold, as Python on the `recordings`' last weights `a` and `b`."""

    def __init__(self, complaint: str, claim: str, *recordings: Recording) -> None:
        super().__init__(complaint)
        self.claim, self.recordings = claim, recordings


def steps(case: Case, count: int = 8) -> int:
    """So many beyond those in which the port does not move yet."""
    return count + case.port.settings.quiet_steps


def on_weights(case: Case, size: str, count: int) -> Trial:
    """Late steps on large weights take long, and are left to the usual mode."""
    is_brief = size == "large" and case.port.is_chosen_by_arguments(case.mode)
    return case.inputs.trial(WEIGHTS[size], steps(case, 4 if is_brief else count))


def twin(case: Case, change: Callable[[Trial], Trial] = lambda x: x, **options: Any) -> Plainly:
    """The same port on changed inputs, or in another `Setup`."""
    return lambda port, trial: port.record(change(trial), replace(Setup(case.mode), **options))


def on_the_cpu(port: Port, trial: Trial) -> Recording:
    try:
        return port.record(trial, Setup(port.api.usual_mode, place="cpu"))
    except PortError as raised:
        raise NotRun(SkipKind.NOT_OFFERED, f"a CPU ({one_line(raised.error)})") from raised


def assert_equal(case: Case, recording: Recording, other: Plainly | None = None) -> None:
    case.twins.require_law(recording, other, is_exact=True)


def assert_repeats(case: Case, trial: Trial) -> None:
    first, second = (case.start(trial).finish() for _ in range(2))
    require_sound(first)
    if case.port.hardware.device:
        # An accelerator may add in any order. Noise that is too loud for that proves nothing.
        with contextlib.suppress(Apart, BlindCase):
            return ByTwin(lambda x: case.twins.plainly(case.port, x)).require(first)
    require_equal(second, first, range(len(trial.weights)))


def require_sound(recording: Recording) -> None:
    """A run that is not finite, or that never moves, can vouch for nothing."""
    if not (recording.is_finite and recording.has_moved):
        why = "no weight moves" if recording.is_finite else "the plain run is not finite"
        raise NotRun(SkipKind.SUITE, f"see a wrong step where {why}")


def needs(condition: object, what: str) -> None:
    if not condition:
        raise NotRun(SkipKind.NOT_OFFERED, what)


def differ(first: Training, second: Training) -> bool:
    """Neither is taken further than their first difference."""

    def after(training: Training, step: int) -> list[np.ndarray]:
        return training.advance(step == len(training.recording.after)).recording.after[step]

    every = range(len(first.recording.trial.steps))
    return not all(all(map(are_equal, after(first, t), after(second, t))) for t in every)


def require_effect(case: Case, changed: Training, usual: Training, name: str) -> None:
    if not differ(changed, usual):
        constructor = case.port.builder.constructor
        holders = constructor.match.values() if constructor else ()
        argument = next((x.name for x in holders if name in x.settings), name)
        raise NotRun(SkipKind.NO_EFFECT, argument)


@contextlib.contextmanager
def may_refuse() -> Iterator[None]:
    """For what the API does not promise, or what another check reports."""
    try:
        yield
    except PortError as raised:
        raise NotRun(SkipKind.NOT_OFFERED, one_line(raised.error)) from raised


def assert_finite(recording: Recording, when: str) -> None:
    for step, weights in enumerate(recording.after, 1):
        for weight, x in zip(recording.trial.weights, weights):
            if not np.isfinite(x).all():
                complaint = f"after step {step}, {weight.name} holds {x[~np.isfinite(x)][0]}"
                untrue = Untrue(complaint, "all(np.isfinite(x).all() for x in a)", recording)
                raise Told(untrue, f"{when}, a weight does not stay finite")


def assert_still(training: Training, variable: int) -> None:
    """From where its constructor has put it."""
    start, recording = training.adapter.read()[variable], training.finish()
    require_sound(recording)
    gap = np.abs(recording.after[-1][variable] - start).max()
    if gap:
        complaint = f"{recording.trial.weights[variable].name} has moved by {gap:.3g}"
        raise Untrue(
            complaint, f"(a[{variable}] == WEIGHTS[{variable}].astype(DTYPE)).all()", recording
        )


def assert_moves(recording: Recording, like: Recording, variables: Sequence[int]) -> None:
    for i in variables:
        if like.moves(i).any() and not recording.moves(i).any():
            complaint = f"{recording.trial.weights[i].name} never moves"
            raise Untrue(complaint, f"(a[{i}] != WEIGHTS[{i}].astype(DTYPE)).any()", recording)


def assert_goes_down(ahead: Recording, behind: Recording) -> None:
    """`behind` had the opposite gradient. All that does not depend on its sign cancels."""
    require_sound(ahead)
    require_sound(behind)
    ends = zip(ahead.after[-1], behind.after[-1], ahead.trial.steps[0])
    rise = sum(np.vdot(a - b, gradient) for a, b, gradient in ends)
    if not rise:
        raise NotRun(SkipKind.SUITE, "see a step that depends on the gradient")
    if rise > 0:
        claim = "sum(np.vdot(x - y, g) for x, y, g in zip(a, b, gradients(0))) < 0"
        raise Untrue("it moves along a steady gradient, and not against it", claim, ahead, behind)


def couples_weights(case: Case, trial: Trial) -> bool:
    """Whether the first weight feels the gradients of the others."""
    louder = trial.with_gradients(lambda t, i, g: g * (1 + t) if i else g)
    first, second = (case.twins.plainly(case.port, x).moves(0) for x in (trial, louder))
    return not np.array_equal(first, second)


def pause(training: Training) -> None:
    with evaluating(training):
        pass


def unsafe_to_load(case: Case, training: Training) -> str | None:
    folder = case.empty_folder()
    with may_refuse(), evaluating(training):
        training.do("save", folder)
        return training.adapter.unsafe_to_load(folder)
