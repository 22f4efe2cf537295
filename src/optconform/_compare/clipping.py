"""Find how a recipe clips its gradients, and at which limit, from its steps alone."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from ..adapters.trainer import Parts
from .runs import RecipeRun, directions

_LOWEST, _HIGHEST = 1e-4, 2e4
GLOBAL, _GROUPS = "the global norm", "each group's norm"
_Measure = Callable[[Parts, np.ndarray], np.ndarray]
# A recipe that clips in one of these ways also cannot show the later ones, far above its limit.
_MEASURES: dict[str, _Measure] = {
    "each element": lambda parts, g: np.abs(g),
    "each weight's norm": lambda parts, g: parts.spread(parts.lengths(g)),
    GLOBAL: lambda parts, g: np.linalg.norm(g, axis=1, keepdims=True),
}


class RecipeClipping(NamedTuple):
    """What a recipe clips, and at which limit. A relative limit grows with the weights."""

    what: str
    limit: float
    is_relative: bool = False
    # Whether the gradients of weights that it never moves count in the norm.
    counts_frozen: bool = False

    def largest_spared(self, parts: Parts) -> float:
        """Return the size from which a gradient of equal elements is clipped."""
        measure = _MEASURES.get(self.what, _MEASURES[GLOBAL])
        return float(self.limit / measure(parts, np.ones((1, parts.size))).max())


class _Probe(NamedTuple):
    """Gradients of changing norms: many optimizers ignore a scale, and see only its changes."""

    run: RecipeRun
    allowed: np.ndarray
    norms: np.ndarray
    # Which weights get a gradient.
    weights: np.ndarray

    @property
    def gradients(self) -> np.ndarray:
        return np.asarray(
            directions(self.run.parts, 0, len(self.norms), self.weights) * self.norms[:, None]
        )

    def same_steps_test(self, scale: int = 1) -> Callable[[np.ndarray], bool]:
        """Return a test of whether other gradients give the same steps as these."""
        plain = self.run.probe(self.gradients, scale).bare

        def gives_same_steps(gradients: np.ndarray) -> bool:
            steps = self.run.probe(gradients, scale).bare
            return bool((self.run.parts.apart(steps, plain) <= self.allowed)[:, self.weights].all())

        return gives_same_steps

    def clips(self, what: str, limit: float, scale: int = 1) -> bool:
        """Whether it clips in this way, at this limit or below."""
        return self.same_steps_test(scale)(_clipped(self.run.parts, self.gradients, what, limit))

    def ignores(self, others: np.ndarray) -> bool:
        return self.same_steps_test()(
            self.gradients + 200 * _HIGHEST * self.run.parts.spread(others)
        )

    def limit(self, what: str) -> float:
        rough = self._bisected(what, _LOWEST, _HIGHEST, 1.2)
        # An optimizer that keeps only signs shows its limit best on gradients that lie around it.
        usual = rough / _MEASURES[what](self.run.parts, self.gradients / self.norms[:, None]).mean()
        near = self._replace(
            norms=usual * np.resize([0.1, 4, 0.2, 0.5, 0.3, 2, 0.7], len(self.norms))
        )
        return near._bisected(what, rough / 1.2, 2 * rough, 1.0005)

    def _bisected(self, what: str, low: float, high: float, precision: float) -> float:
        gives_same_steps, gradients = self.same_steps_test(), self.gradients
        while high > precision * low:
            middle = (low * high) ** 0.5
            is_above = gives_same_steps(_clipped(self.run.parts, gradients, what, middle))
            low, high = (low, middle) if is_above else (middle, high)
        return high


def _clipped(parts: Parts, gradients: np.ndarray, what: str, limit: float) -> np.ndarray:
    return np.asarray(gradients * np.minimum(1, limit / _MEASURES[what](parts, gradients)))


def clipping_of(run: RecipeRun, steps: int, allowed: np.ndarray) -> RecipeClipping | None:
    moved = run.parts.lengths(run.probe(directions(run.parts, 0, steps)).bare).sum(axis=0) > 0
    probe = _Probe(run, allowed, np.geomspace(_LOWEST, 200 * _HIGHEST, steps), moved)
    what = next((x for x in _MEASURES if moved.any() and probe.clips(x, _HIGHEST)), None)
    if not what or probe.clips(what, _LOWEST):
        return None
    limit = probe.limit(what)
    if not probe.clips(what, 1.5 * limit, scale=4):
        return RecipeClipping(what, limit, is_relative=True)
    if what == GLOBAL:
        first, *others = np.eye(len(run.parts), dtype=bool)[moved]
        single = probe._replace(weights=first)
        if not single.clips(what, _LOWEST) and any(map(single.ignores, others)):
            return RecipeClipping(_GROUPS, single.limit(what))
    return RecipeClipping(what, limit, counts_frozen=not moved.all() and not probe.ignores(~moved))
