"""Put what differs between two recipes into their users' terms, from their steps alone."""

from __future__ import annotations

import collections
from typing import Any, Iterator, Sequence, Tuple

import numpy as np

from ..adapters.trainer import Parts, named
from .clipping import GLOBAL, RecipeClipping
from .curves import Curves, Rates, decay_difference
from .results import Cause
from .traits import SMALL, Traits

# A sentence with a place for the weights, and the first step at which it shows.
_Found = Tuple[str, int]


class Explanation:
    """The causes of the differences between two recipes, each with the weights that show it."""

    def __init__(
        self,
        traits: Sequence[Traits],
        size: float,
        curves: Curves,
        steps: Any,
        is_unsure: np.ndarray,
    ) -> None:
        # For these weights, a learning rate or a decay would be another one at their real size.
        self._is_unsure = is_unsure
        self._traits, self._size, self._curves, self._steps = traits, size, curves, steps
        self._a, self._b = traits
        self._parts = parts = self._a.parts
        self.notes: list[str] = []
        self._is_held = not any(each.keeps_weights for each in traits)
        self._clipping = _clipping_sentence(
            self._a.clipping, self._b.clipping, steps.has_moved, parts
        )
        self._shared = np.flatnonzero(steps.has_moved.all(axis=0))
        found: dict[str, list[tuple[int, int]]] = collections.defaultdict(list)
        for weight in range(len(parts)):
            for sentence, step in self._of_weight(weight):
                found[sentence].append((weight, step))
        self.causes = [self._cause(sentence, *zip(*each)) for sentence, each in found.items()]

    def _cause(self, sentence: str, weights: Sequence[int], steps: Sequence[int]) -> Cause:
        kinds, is_all = self._parts.kinds(weights), set(weights) >= set(self._shared)
        these = named(kinds)
        places = {
            "for": "" if is_all else f" for {these}",
            "these": "all weights" if len(weights) == len(self._parts) else these,
            "s": "s" if len(kinds) == 1 and these.endswith(kinds[0]) else "",
        }
        return Cause(sentence.format(**places), int(min(steps)), kinds)

    def _of_weight(self, i: int) -> list[_Found]:
        first, (a_moves, b_moves) = int(self._steps.first[i]), self._steps.has_moved[:, i]
        lost_a, lost_b = self._steps.lost_at
        if lost_a != lost_b and not first:
            return [(f"{'A' if lost_a else 'B'}'s weights become infinite or NaN", lost_a + lost_b)]
        if a_moves != b_moves:
            return [(f"{'B' if a_moves else 'A'} never moves {{these}}", first or 1)]
        if not a_moves:
            return []
        found = list(self._of_moving_weight(i, first)) if first or self._is_held else []
        if first and self._clipping:
            found.append((self._clipping, first))
        if first and not (found or self._is_unsure[i]):
            found.append(("the steps{for} differ, for none of the usual reasons", first))
        return found

    def _of_moving_weight(self, i: int, first: int) -> Iterator[_Found]:
        a, b = self._a, self._b
        if self._clipping and any(x.clipping and x.clipping.is_relative for x in (a, b)):
            # Such clipping acts on the steady gradient too, and would pass for a learning rate or a
            # decay.
            return
        if first and a.period != b.period:
            yield f"B moves the weights {_how_often(b.period)} and A {_how_often(a.period)}", first
            return
        of_epsilon = float(np.nan_to_num(np.abs(a.epsilons - b.epsilons)[:, i]).max()) / self._size
        moments = list(self._moments(i)) if first else []
        yield from ((sentence, first) for sentence in moments)
        # A learning rate inside the momentum turns the steps too, though the optimizers are the
        # same.
        is_known = all(x.is_linear[i] and x.has_rate[i] for x in (a, b))
        turns = first and not (moments or is_known) and self._turn_apart(i, 4 * of_epsilon)
        if turns:
            yield "the optimizers{for} differ: the same gradients give other directions", first
        if self._is_unsure[i]:
            return
        tolerance = self._noise(i) + of_epsilon
        # A momentum of unknown form blurs the rate's course as well as its size.
        is_blurred = any(x.is_linear[i] and not x.has_rate[i] for x in (a, b))
        if first and not turns and a.dampening[i] == b.dampening[i]:
            rates = Rates(self._curves.rates[..., i], tolerance, a.has_rate[i] and b.has_rate[i])
            if rates.apart.size:
                yield rates.parting() if is_blurred else rates.sentence(), rates.parts_at() + 1
        decay = decay_difference(
            self._curves, i, tolerance, self._traits, is_same_formula=not turns
        )
        if decay:
            yield decay
        if not turns and not moments:
            yield from self._epsilon(i, first)

    def _noise(self, i: int) -> float:
        return float(max(max(x.rate_tolerance[i], x.length_tolerance[i]) for x in self._traits))

    def _hold_rate_apart(self, i: int) -> bool:
        a, b = self._a.moments[i], self._b.moments[i]
        return bool(a and b and a.beta1 and b.beta1 and a.holds_rate != b.holds_rate)

    def _moments(self, i: int) -> Iterator[str]:
        a, b = self._a.moments[i], self._b.moments[i]
        if not a or not b or self._a.is_linear[i] != self._b.is_linear[i]:
            return
        if abs(a.beta1 - b.beta1) > 1e-4:
            name = "momentum" if self._a.is_linear[i] or not a.beta1 * b.beta1 else "beta1"
            yield f"B's {name}{{for}} is {b.beta1:.4g} and A's {a.beta1:.4g}"
        if abs(a.beta2 - b.beta2) > 2e-5:
            yield f"B's beta2{{for}} is {b.beta2:.4g} and A's {a.beta2:.4g}"
        if self._a.dampening[i] != self._b.dampening[i]:
            yield (
                f"B's dampening{{for}} is {self._b.dampening[i]:g} and A's {self._a.dampening[i]:g}"
            )
        if a.is_nesterov != b.is_nesterov and a.beta1 and b.beta1:
            does, does_not = "AB" if a.is_nesterov else "BA"
            yield f"{does}'s momentum{{for}} is Nesterov's, and {does_not}'s is not"
        if self._hold_rate_apart(i):
            early, late = "AB" if a.holds_rate else "BA"
            yield (
                f"{early} applies the learning rate{{for}} before the momentum and {late} after "
                f"it, so {early} follows a change of it late"
            )

    def _turn_apart(self, i: int, slack: float) -> bool:
        a, b = (x.turning / x.parts.spread(x.parts.lengths(x.turning)) for x in (self._a, self._b))
        return bool(
            (self._parts.apart(a, b)[:, i] > max(self._steps.tolerance[i], 1e-3) + slack).any()
        )

    def _epsilon(self, i: int, first: int) -> Iterator[_Found]:
        a, b = self._a, self._b
        gaps = np.abs(1 - b.on_small[:, i] / a.on_small[:, i])
        shows = gaps > 10 * self._noise(i)
        if not shows.any():
            return
        step, ours, theirs = int(shows.argmax()) + 1, a.epsilons[:, i], b.epsilons[:, i]
        final_a, final_b = _final(ours), _final(theirs)
        if not np.isfinite([final_a, final_b]).all():
            yield f"the steps{{for}} differ on gradients as small as {SMALL:g}", step
        elif not np.isclose(final_a, final_b, 0.05, 0):
            yield f"B's epsilon{{for}} is {final_b:.2g} and A's {final_a:.2g}", step
        else:
            early, late = "AB" if np.nanmax(ours) > np.nanmax(theirs) else "BA"
            sentence = f"{early} adds epsilon before the bias correction and {late} after it"
            if first and np.nanmax(np.abs(ours - theirs)) > self._steps.tolerance[i] * self._size:
                yield sentence, first
            elif not self.notes:
                self.notes.append(
                    f"{sentence}. That shows only on smaller gradients than the run's, and fades "
                    f"with the correction: at {SMALL:g}, the first steps differ by up to "
                    f"{100 * np.nanmax(gaps):.2g}%"
                )


def _how_often(period: int) -> str:
    return "at each step" if period == 1 else f"once in {period} steps"


def _final(epsilons: np.ndarray) -> float:
    """Return the value that an effective epsilon tends to.

    Where it moves with a bias correction, 1/ε² nears its end by the same share at each step, so
    three values give the limit.
    """
    x, y, z = epsilons[np.array([1, 2, 3]) * (len(epsilons) // 3) - 1]
    if abs(x - z) <= 1e-3 * abs(z) + 1e-14:
        return float(z) if z > 1e-14 else 0.0
    x, y, z = x**-2, y**-2, z**-2
    return float((z - (z - y) ** 2 / (z - 2 * y + x)) ** -0.5)


def _clipping_sentence(
    a: RecipeClipping | None, b: RecipeClipping | None, moved: np.ndarray, parts: Parts
) -> str | None:
    """Say how the clipping differs, if it does. `moved` has the weights that each side moves."""
    if not (a and b):
        found, (does, does_not) = a or b, "AB" if a else "BA"
        return found and f"{does} clips {_how(found)}, and {does_not} does not"
    if a.what == b.what and abs(a.limit / b.limit - 1) < 0.002:
        return _counted(moved[0] | a.counts_frozen, moved[1] | b.counts_frozen, a.what, parts)
    if a.is_relative and b.is_relative:
        return f"B clips {_how(b)}, at {b.limit / a.limit:.3g} times A's limit"
    is_brief = a.what == b.what == GLOBAL
    return f"B clips {_how(b, is_brief)} and A {_how(a, is_brief)}"


def _counted(in_a: np.ndarray, in_b: np.ndarray, what: str, parts: Parts) -> str | None:
    does, does_not, extra = (*"AB", in_a & ~in_b) if (in_a & ~in_b).any() else (*"BA", in_b & ~in_a)
    if what != GLOBAL or not extra.any():
        return None
    these = named(parts.kinds(np.flatnonzero(extra)))
    return f"{does} counts {these} in the norm that it clips, and {does_not} does not"


def _how(clipping: RecipeClipping, is_brief: bool = False) -> str:
    if clipping.is_relative:
        return "in proportion to the weights"
    rough, fine = (float(f"{clipping.limit:.{digits}g}") for digits in (1, 3))
    limit = rough if abs(rough / clipping.limit - 1) < 0.012 else fine
    return f"at {limit:g}" if is_brief else f"{clipping.what} at {limit:g}"
