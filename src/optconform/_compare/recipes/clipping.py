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


class _Ladder:
    """Rising gradients: many optimizers ignore their scale, and see only a change of it."""

    def __init__(self, run: Run, steps: int, allowed: np.ndarray, weights: np.ndarray) -> None:
        self._run, self._allowed = run, allowed
        heights = np.geomspace(_LOWEST, 200 * _HIGHEST, steps)[:, None]
        self._gradients = directions(0, steps) * heights * spread(weights)
        self.steps = {scale: run.probe(self._gradients, scale * START).bare for scale in (1, 4)}

    def takes(self, steps: np.ndarray, scale: int = 1) -> bool:
        return bool((apart(steps, self.steps[scale]) <= self._allowed).all())

    def is_blind(self, what: str, limit: float, scale: int = 1) -> bool:
        clipped = self._gradients * np.minimum(1, limit / _MEASURES[what](self._gradients))
        return self.takes(self._run.probe(clipped, scale * START).bare, scale)

    def limit(self, what: str) -> float:
        low, high = _LOWEST, _HIGHEST
        while high > 1.0005 * low:
            middle = (low * high) ** 0.5
            low, high = (low, middle) if self.is_blind(what, middle) else (middle, high)
        return high


def clipping_of(run: Run, steps: int, allowed: np.ndarray) -> Clipping | None:
    whole = _Ladder(run, steps, allowed, np.ones(len(PARTS)))
    moved = lengths(whole.steps[1]).any(axis=0)
    ladder = whole if moved.all() else _Ladder(run, steps, allowed, moved)
    what = next((what for what in _MEASURES if ladder.is_blind(what, _HIGHEST)), None)
    if not what or ladder.is_blind(what, _LOWEST):
        return None
    limit = ladder.limit(what)
    if not ladder.is_blind(what, 1.5 * limit, scale=4):
        return Clipping(what, limit, is_relative=True)
    if what == GLOBAL:
        # Only a global limit is the same when one weight has all of the gradient.
        single = _Ladder(run, steps, allowed, np.arange(len(PARTS)) == moved.argmax())
        if single.is_blind(what, limit / 1.05) and not single.is_blind(what, _LOWEST):
            return Clipping(_GROUPS, single.limit(what))
    return Clipping(what, limit, counts_frozen=not ladder.takes(whole.steps[1]))


def sentence(a: Clipping | None, b: Clipping | None, moved: np.ndarray) -> str | None:
    """`moved` says for each side which weights it moves."""
    if not (a and b):
        found, (does, does_not) = a or b, "AB" if a else "BA"
        return found and f"{does} clips {_how(found)}, and {does_not} does not"
    if a.what == b.what and abs(a.limit / b.limit - 1) < 0.002:
        return _counted(*(x | each.counts_frozen for x, each in zip(moved, (a, b))), a.what)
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
    # An optimizer that keeps only signs shows its limit less sharply.
    rough, fine = (float(f"{clipping.limit:.{digits}g}") for digits in (1, 3))
    limit = rough if abs(rough / clipping.limit - 1) < 0.008 else fine
    return f"at {limit:g}" if is_brief else f"{clipping.what} at {limit:g}"
