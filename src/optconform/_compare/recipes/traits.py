"""What short runs on chosen gradients show of one recipe's optimizer, weight by weight."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np

from optconform.analysis.model import IS_ZERO, PARTS, SIGNS, START, lengths, spread, sums
from optconform.analysis.oracles import SAME

from . import gradients
from .clipping import clipping_of
from .run import Moves, Run, apart

SMALL = 1e-6
_STEPS = 48
# Enough to round anew in 16 bits. What a smooth formula leaves of it is its square.
_NUDGE = 1e-3
# The worst of a million steps lies within about three times the usual noise.
_NOISES = 6
_EVEN = lengths(1.0 * IS_ZERO)


class Moments(NamedTuple):
    beta1: float
    # It is 1 where there is no second moment.
    beta2: float
    # What the last gradient adds to a step, against the present one.
    carried: float
    holds_rate: bool = False

    @property
    def is_nesterov(self) -> bool:
        return bool(self.beta1 and np.isclose(self.carried, self.beta1**2 / (1 + self.beta1), 1e-3))


class Traits:
    """No run here is longer than the planned one, past whose end a scheduler may raise."""

    def __init__(self, run: Run, steps: int) -> None:
        self._run, self.steps = run, min(steps, _STEPS)
        changing = self._nudged(gradients.changing(0, self.steps))
        self.tolerance = _tolerance(changing, lambda moves: moves.bare, lengths)
        # Noise turns a step far more than it stretches it.
        self.length_tolerance = _tolerance(changing, lambda x: lengths(x.bare), np.abs)
        self.clipping = clipping_of(run, self.steps, self.tolerance)

    def measure(self, size: float) -> None:
        """Run the rest, on gradients of a `size` that neither recipe clips."""
        run, steady = self._run, gradients.steady(size, self.steps)
        self._size, held = size, run.probe(steady)
        self.rate_tolerance = _tolerance(self._nudged(steady), lambda moves: moves.pace, np.abs)
        # Only then is the effective rate the one that its user gave.
        self.moves_evenly = _typical(lengths(held.bare) / np.abs(held.pace)) < 1.001 * _EVEN
        run.restart()
        # An optimizer with its own copy of the weights pays no heed to their being put back.
        self.keeps_weights = bool((apart(run.advance(steady[:8]).bare, held.bare[:8]) > 0.3).any())
        # Each step on small gradients, as a share of that on the usual ones.
        self.on_small, on_smaller = (
            run.probe(steady * (small / size)).pace / held.pace for small in (SMALL, SMALL / 10)
        )
        self.is_linear = _typical(np.abs(self.on_small * size / SMALL - 1)) < 0.01
        epsilons, again = (
            self._epsilons(self.on_small, SMALL),
            self._epsilons(on_smaller, SMALL / 10),
        )
        fits = (
            _typical(np.abs(epsilons - again) / (np.abs(epsilons) + 1e-14)) < 0.01
        ) & ~self.is_linear
        self.epsilons = np.where(fits, epsilons, np.nan)
        self.turning = run.probe(10 * size * gradients.directions(0, self.steps)).bare
        # With accumulation, only one step in so many moves the weights.
        moving = np.flatnonzero(self.turning.any(axis=1)) + 1
        self.period = int(np.gcd.reduce(moving)) if len(moving) > 1 else 1
        once, twice = (lengths(run.probe(0 * steady, k * START).steps).sum(0) for k in (1, 2))
        self.shrinks = once > 0
        # An adaptive optimizer divides a decay in the gradient by its own size.
        is_divided = twice < 1.5 * once
        # A linear one carries it along in its momentum, in step with the gradient.
        shares = np.ma.masked_invalid(held.shrinkage / held.pace)
        is_carried = self.is_linear & (shares.std(0) < 1e-3 * shares.mean(0)).filled(False)
        self.is_coupled = self.shrinks & (is_divided | is_carried)
        self.coupled_decays = self._coupled_decays() if self.is_coupled.any() else once * np.nan
        self.moments = self._moments()

    def _nudged(self, given: np.ndarray) -> list[Moves]:
        """The runs on a little less than these gradients, on them, and on a little more."""
        nudge = np.random.RandomState(0).uniform(-_NUDGE, _NUDGE, given.shape)
        return [self._run.probe(given * (1 + k * nudge)) for k in (-1, 0, 1)]

    def _epsilons(self, share: np.ndarray, small: float) -> np.ndarray:
        """At each step, the ε for which a steady gradient g gives a step of g / (g + ε)."""
        return np.asarray(small * self._size * (1 - share) / (share * self._size - small))

    def _moments(self) -> list[Moments | None]:
        """From the steps that follow two gradients, whose signs reach only the first moment."""
        if self.steps < 12:
            return [None] * len(PARTS)

        def after(first: int, *signs: int) -> np.ndarray:
            scales = np.zeros(12)
            scales[first : first + len(signs)] = signs
            return self._run.probe(gradients.steady(self._size, 12) * scales[:, None]).pace

        def betas(first: int) -> np.ndarray:
            opposed = after(first, 1, -1)[-1] / after(first, 1, 1)[-1]
            beta1, aged = (
                (1 + opposed) / (1 - opposed),
                after(first, 1)[-1] / after(first + 1, 1)[-1],
            )
            return np.array([beta1, (beta1 / aged) ** 2])

        early, late, tail = betas(2), betas(6), after(2, 1)
        carried = after(10, 1)[-1] / after(11, 1)[-1]
        fading = tail[4:] / tail[3:-1]
        found: list[Moments | None] = []
        for i in range(len(PARTS)):
            if tail[2, i] and not tail[3:, i].any():
                found.append(Moments(0, np.nan, 0))
            elif np.allclose(early[:, i], late[:, i], 1e-4, 0) and 0.05 < late[0, i] < 1:
                found.append(Moments(late[0, i], late[1, i], carried[i]))
            elif self.is_linear[i] and np.allclose(fading[:, i], fading[0, i], 1e-5, 0):
                found.append(Moments(fading[0, i], 1, fading[0, i], holds_rate=True))
            else:
                found.append(None)
        return found

    def gains(self, steps: np.ndarray) -> np.ndarray:
        """How far each of these steps, counted from 0, moves a weight at a rate of 1."""
        gains = np.ones((len(steps), len(PARTS)))
        for i in np.flatnonzero(self.is_linear):
            moments = self.moments[i] or Moments(0, 1, 0)
            beta, first = moments.beta1, self._size * (1 + moments.beta1 * moments.is_nesterov)
            gains[:, i] = first * (1 + moments.carried * (1 - beta**steps) / (1 - beta))
        return gains

    def _coupled_decays(self) -> np.ndarray:
        """The factor of the weights that a gradient must cancel for them to stand still."""
        weights, low, high = START / 100, np.full(len(PARTS), 1e-8), np.full(len(PARTS), 10.0)
        while (high > 1.0005 * low).any():
            middle = np.sqrt(low * high)
            given = np.tile(-spread(middle) * SIGNS * weights.max(), (min(self.steps, 4), 1))
            grows = sums(self._run.probe(given, weights).steps.sum(0) * SIGNS * ~IS_ZERO) > 0
            low, high = np.where(grows, low, middle), np.where(grows, middle, high)
        return high


def _tolerance(
    nudged: list[Moves], read: Callable[[Moves], np.ndarray], size: Callable[[Any], Any]
) -> np.ndarray:
    """Opposite nudges cancel in a smooth formula, and leave its rounding noise."""
    less, plain, more = map(read, nudged)
    noise = _typical(size(less + more - 2 * plain) / size(plain))
    return np.asarray(np.fmax(SAME, _NOISES * noise))


def _typical(by_step: np.ndarray) -> np.ndarray:
    """The median over the steps that say anything, which one with a rate of zero does not."""
    telling = [steps[np.isfinite(steps)] for steps in by_step.T]
    return np.array([np.median(steps) if steps.size else np.nan for steps in telling])
