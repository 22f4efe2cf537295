"""Say whether two runs took the same steps: bit for bit, or within their own rounding noise."""

from __future__ import annotations

import itertools
from typing import Callable, Iterable, Sequence

import numpy as np

from optconform.reference.precision import FORMATS

from .errors import BlindCase, Departure
from .trial import Recording, are_equal

# Right runs lie within 2 of their noise, and wrong ones beyond 100. This is halfway, in ratio.
NOISES = 16
# A case can vouch only for a weight whose allowance is at some step less than half of that step.
_BLUNT = 0.5
_KINDS = ("vectors", "vectors", "matrices", "kernels")


def kind_of(shape: Sequence[int]) -> str:
    return _KINDS[min(len(shape), 3)]


class Apart(Departure):
    """At this `step`, a weight's move is not its twin's, by a `share` of that."""

    def __init__(
        self, ours: Recording, twin: Recording, variable: int, step: int, allowed: float = 0
    ) -> None:
        self.recording, self.twin, self.variable, self.step = ours, twin, variable, step
        # As a share of the step. Zero means that the two were to be equal.
        self.allowed = allowed
        # What the twin is called in a sentence.
        self.twin_name = "its twin"
        mine, theirs = ours.moves(variable), twin.moves(variable)
        gaps = np.nan_to_num(np.abs(mine[step] - theirs[step]), nan=np.inf)
        at = np.unravel_index(np.argmax(gaps), np.shape(gaps))
        weight = ours.trial.weights[variable]
        self.place = f"step {step + 1}, {weight.name}{list(map(int, at)) or ''}"
        self.share = share_apart(ours, twin, variable)
        self._moved = mine[step][at], theirs[step][at]
        self.cause = _cause(mine, theirs, kind_of(weight.shape))

    def __str__(self) -> str:
        ours, theirs = self._moved
        noise = f"; rounding explains {100 * self.allowed:.2g}%" * bool(self.allowed)
        return f"moved {ours:.9g}, and {self.twin_name} {theirs:.9g}{noise}"


def share_apart(ours: Recording, twin: Recording, variable: int) -> float:
    """The length of the difference of all steps, over that of the twin's."""
    mine, theirs = ours.moves(variable), twin.moves(variable)
    with np.errstate(all="ignore"):
        share = np.linalg.norm((mine - theirs).ravel()) / np.linalg.norm(theirs.ravel())
    return 0.0 if np.array_equal(mine, theirs) else float(np.nan_to_num(share, nan=1, posinf=1))


def typical_moves(recording: Recording, variable: int) -> np.ndarray:
    """A weight's steps, with each element replaced by the root mean square of its step."""
    moves = recording.moves(variable).reshape(len(recording.after), -1)
    return np.broadcast_to(_root_mean_square(moves)[:, None], moves.shape)


def departs_alike(ours: Recording, narrow: Recording, wide: Recording, variable: int) -> bool:
    """Whether a twin's 16-bit run leaves its `wide` run, in float32, in the way that ours does."""
    mine, theirs, right = (recording.moves(variable) for recording in (ours, narrow, wide))
    is_finite = np.isfinite(theirs)
    if not np.array_equal(np.isfinite(mine), is_finite):
        return False
    mine, theirs, right = mine[is_finite], theirs[is_finite], right[is_finite]
    # Where both break down, that is what they have lost, and the rest need only be near.
    lost = np.linalg.norm(theirs - right if is_finite.all() else theirs / NOISES)
    return bool(np.linalg.norm(mine - theirs) <= _BLUNT * lost)


def _cause(mine: np.ndarray, theirs: np.ndarray, kind: str) -> str | None:
    if not mine.any():
        return f"it never moves {kind} here"
    factor = np.vdot(mine, theirs) / (np.vdot(theirs, theirs) or np.nan)
    is_multiple = np.linalg.norm(mine - factor * theirs) < 0.01 * np.linalg.norm(mine - theirs)
    return f"its steps are {factor:.3g} times as long" if is_multiple else None


def require_equal(ours: Recording, twin: Recording, variables: Sequence[int]) -> None:
    steps = _sound_steps(twin)
    for step, i in itertools.product(range(steps), variables):
        if not are_equal(ours.after[step][i], twin.after[step][i]):
            raise Apart(ours, twin, i, step)
    pairs = itertools.product(range(steps), variables)
    if all(np.array_equal(twin.before[t][i], twin.after[t][i]) for t, i in pairs):
        raise BlindCase("where no weight moves" if steps else "where the plain run is not finite")


def require_close(
    ours: Recording,
    twin: Recording,
    variables: Sequence[int],
    noises: Callable[[], Iterable[Sequence[np.ndarray]]],
) -> None:
    """`noises` gives samples of each weight's rounding errors, and is asked only if need be."""
    steps = _sound_steps(twin)
    if not steps:
        raise BlindCase("where the plain run is not finite")
    with np.errstate(all="ignore"):
        gauges = [_Gauge(ours, twin, i, steps) for i in variables]
        samples = iter(noises())
        while any(gauge.exceeds.any() for gauge in gauges):
            sample = next(samples, None)
            if sample is None:
                worst = min(
                    (x for x in gauges if x.exceeds.any()), key=lambda x: x.exceeds.argmax()
                )
                step = int(worst.exceeds.argmax())
                raise Apart(ours, twin, worst.variable, step, worst.allowed_at(step))
            for gauge in gauges:
                gauge.allow(sample[gauge.variable])
        if not any(gauge.is_sharp for gauge in gauges):
            is_still = not any(twin.moves(i).any() for i in variables)
            raise BlindCase("where no weight moves" if is_still else "in its own rounding noise")


def _sound_steps(twin: Recording) -> int:
    """Once the twin is not finite, it has nothing more to say."""
    is_sound = (np.isfinite(np.concatenate(weights, axis=None)).all() for weights in twin.after)
    return sum(1 for _ in itertools.takewhile(bool, is_sound))


class _Gauge:
    """One weight's differences and allowance at each step, in units of the weight and the step."""

    def __init__(self, ours: Recording, twin: Recording, variable: int, steps: int) -> None:
        self.variable, self._steps = variable, steps
        theirs = self._flat(twin.moves(variable))
        weights = np.abs(self._flat(np.array([x[variable] for x in twin.after])))
        format = FORMATS[ours.trial.weights[variable].dtype]
        self._unit = weights + _root_mean_square(theirs)[:, None] + format.smallest_normal
        self._step = self._sizes(theirs)[0]
        self._apart = self._sizes(self._flat(ours.moves(variable)) - theirs)
        # Most optimizers have some float32 scalar, even for float64 weights.
        self._allowed = np.full((2, steps), NOISES * max(format.unit, FORMATS["float32"].unit))

    def _flat(self, steps: np.ndarray) -> np.ndarray:
        return steps[: self._steps].reshape(self._steps, -1)

    def _sizes(self, errors: np.ndarray) -> np.ndarray:
        """Of all elements, and without the worst tenth, where a few flipped signs would lie."""
        sizes = np.sort(np.nan_to_num(np.abs(errors) / self._unit, nan=np.inf, posinf=np.inf))
        most = sizes[:, : sizes.shape[1] - sizes.shape[1] // 10]
        return np.array([_root_mean_square(sizes), _root_mean_square(most)])

    def allow(self, noise: np.ndarray) -> None:
        # An error that has come about stays, though a sample may miss it.
        so_far = np.maximum.accumulate(self._sizes(self._flat(noise)), axis=1)
        # Noise that nears the step itself is chaos, in which a whole step may come or go.
        chaos = np.where(NOISES * so_far[1] > _BLUNT * self._step, NOISES * self._step, 0)
        self._allowed = np.maximum(np.maximum(self._allowed, chaos), NOISES * so_far)

    @property
    def exceeds(self) -> np.ndarray:
        return np.asarray((self._apart > self._allowed).any(axis=0))

    @property
    def is_sharp(self) -> bool:
        return bool((self._allowed[1] < _BLUNT * self._step).any())

    def allowed_at(self, step: int) -> float:
        return float(min(self._allowed[1, step] / (self._step[step] or 1), 1))


def _root_mean_square(rows: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.mean(np.square(rows), axis=1)))
