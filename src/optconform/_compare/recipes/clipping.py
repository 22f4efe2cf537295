"""Find how a recipe clips: gradients that were already clipped in that way change no step."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from optconform.analysis.model import PARTS, SIZE, START, lengths, named, spread

from .gradients import directions
from .run import Run, apart

_LOWEST, _HIGHEST = 1e-4, 2e4
GLOBAL, _GROUPS = "the global norm", "each group's norm"
_Measure = Callable[[np.ndarray], np.ndarray]
# A recipe that clips in one of these ways is also blind to the later ones, far above its limit.
_MEASURES: dict[str, _Measure] = {
    "each element": np.abs,
    "each weight's norm": lambda g: spread(lengths(g)),
    GLOBAL: lambda g: np.linalg.norm(g, axis=1, keepdims=True),
}


class Clipping(NamedTuple):
    what: str
    limit: float
    is_relative: bool = False
    # Whether the gradients of weights that it never moves count in the norm.
    counts_frozen: bool = False

    @property
    def largest_spared(self) -> float:
        """The size of equal elements from which it acts."""
        measure = _MEASURES.get(self.what, _MEASURES[GLOBAL])
        return float(self.limit / measure(np.ones((1, SIZE))).max())


class _Trial(NamedTuple):
    """Gradients of changing norms: many optimizers ignore a scale, and see only its changes."""

    run: Run
    allowed: np.ndarray
    norms: np.ndarray
    # Which weights get a gradient.
    weights: np.ndarray

    @property
    def gradients(self) -> np.ndarray:
        return np.asarray(directions(0, len(self.norms), self.weights) * self.norms[:, None])

    def blindness(self, scale: int = 1) -> Callable[[np.ndarray], bool]:
        """A test of whether other gradients give the same steps."""
        plain = self.run.probe(self.gradients, scale * START).bare

        def is_blind(gradients: np.ndarray) -> bool:
            steps = self.run.probe(gradients, scale * START).bare
            return bool((apart(steps, plain) <= self.allowed)[:, self.weights].all())

        return is_blind

    def clips(self, what: str, limit: float, scale: int = 1) -> bool:
        """Whether it clips in this way, at this limit or below."""
        return self.blindness(scale)(_clipped(self.gradients, what, limit))

    def ignores(self, others: np.ndarray) -> bool:
        return self.blindness()(self.gradients + 200 * _HIGHEST * spread(others))

    def limit(self, what: str) -> float:
        rough = self._bisected(what, _LOWEST, _HIGHEST, 1.2)
        # An optimizer that keeps only signs shows its limit best on gradients that lie around it.
        usual = rough / _MEASURES[what](self.gradients / self.norms[:, None]).mean()
        near = self._replace(
            norms=usual * np.resize([0.1, 4, 0.2, 0.5, 0.3, 2, 0.7], len(self.norms))
        )
        return near._bisected(what, rough / 1.2, 2 * rough, 1.0005)

    def _bisected(self, what: str, low: float, high: float, precision: float) -> float:
        is_blind, gradients = self.blindness(), self.gradients
        while high > precision * low:
            middle = (low * high) ** 0.5
            is_above = is_blind(_clipped(gradients, what, middle))
            low, high = (low, middle) if is_above else (middle, high)
        return high


def _clipped(gradients: np.ndarray, what: str, limit: float) -> np.ndarray:
    return np.asarray(gradients * np.minimum(1, limit / _MEASURES[what](gradients)))


def clipping_of(run: Run, steps: int, allowed: np.ndarray) -> Clipping | None:
    moved = lengths(run.probe(directions(0, steps)).bare).sum(axis=0) > 0
    trial = _Trial(run, allowed, np.geomspace(_LOWEST, 200 * _HIGHEST, steps), moved)
    what = next((x for x in _MEASURES if moved.any() and trial.clips(x, _HIGHEST)), None)
    if not what or trial.clips(what, _LOWEST):
        return None
    limit = trial.limit(what)
    if not trial.clips(what, 1.5 * limit, scale=4):
        return Clipping(what, limit, is_relative=True)
    if what == GLOBAL:
        first, *others = np.eye(len(PARTS), dtype=bool)[moved]
        single = trial._replace(weights=first)
        if not single.clips(what, _LOWEST) and any(map(single.ignores, others)):
            return Clipping(_GROUPS, single.limit(what))
    return Clipping(what, limit, counts_frozen=not moved.all() and not trial.ignores(~moved))


def sentence(a: Clipping | None, b: Clipping | None, moved: np.ndarray) -> str | None:
    """`moved` says for each side which weights it moves."""
    if not (a and b):
        found, (does, does_not) = a or b, "AB" if a else "BA"
        return found and f"{does} clips {_how(found)}, and {does_not} does not"
    if a.what == b.what and abs(a.limit / b.limit - 1) < 0.002:
        return _counted(moved[0] | a.counts_frozen, moved[1] | b.counts_frozen, a.what)
    if a.is_relative and b.is_relative:
        return f"B clips {_how(b)}, at {b.limit / a.limit:.3g} times A's limit"
    is_brief = a.what == b.what == GLOBAL
    return f"B clips {_how(b, is_brief)} and A {_how(a, is_brief)}"


def _counted(in_a: np.ndarray, in_b: np.ndarray, what: str) -> str | None:
    does, does_not, extra = (*"AB", in_a & ~in_b) if (in_a & ~in_b).any() else (*"BA", in_b & ~in_a)
    if what != GLOBAL or not extra.any():
        return None
    these = named(np.flatnonzero(extra).tolist())
    return f"{does} counts {these} in the norm that it clips, and {does_not} does not"


def _how(clipping: Clipping, is_brief: bool = False) -> str:
    if clipping.is_relative:
        return "in proportion to the weights"
    rough, fine = (float(f"{clipping.limit:.{digits}g}") for digits in (1, 3))
    limit = rough if abs(rough / clipping.limit - 1) < 0.012 else fine
    return f"at {limit:g}" if is_brief else f"{clipping.what} at {limit:g}"
