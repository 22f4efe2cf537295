"""Read a recipe's epsilon, betas, momentum and weight decay off a few short runs."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from ..numerics.noise import allowed_share, typical
from .clipping import clipping_of
from .runs import RecipeRun, changing_gradients, directions, steady_gradients

SMALL = 1e-6
_STEPS = 48


class Moments(NamedTuple):
    """The decay rates of an optimizer's moving averages, as its steps show them."""

    beta1: float
    # It is 1 where there is no second moment.
    beta2: float
    # What the last gradient adds to a step, against the present one.
    carried: float
    holds_rate: bool = False

    @property
    def is_nesterov(self) -> bool:
        return bool(self.beta1 and np.isclose(self.carried, self.beta1**2 / (1 + self.beta1), 1e-3))

    def forms(self) -> list[Moments]:
        """Return this momentum, and then the same with the learning rate inside it."""
        carried = (self.beta1, self.beta1**2 / (1 + self.beta1))
        return [self, *(self._replace(carried=x, holds_rate=True) for x in carried)]

    def unwound(self, paces: np.ndarray, sign: int) -> np.ndarray:
        """Return the learning rates that give these steps under momentum, on gradients sign^t."""
        beta, t = sign * self.beta1, np.arange(len(paces))
        paces, ahead = paces * sign**t, self.beta1 * self.is_nesterov
        if not self.holds_rate:
            return np.asarray(
                paces / (1 + ahead) / (1 + sign * self.carried * (1 - beta**t) / (1 - beta))
            )
        added = [0, *(paces - beta * np.append(0, paces[:-1]))]
        rates = itertools.accumulate(added, lambda last, x: (x + sign * ahead * last) / (1 + ahead))
        return np.array(list(rates)[1:])

    def explains(self, steady: np.ndarray, swinging: np.ndarray) -> bool:
        rates = self.unwound(steady, 1)
        return np.allclose(self.unwound(swinging, -1), rates, 0, 1e-3 * np.abs(rates).max())


class Traits:
    """What short runs show of a recipe: its noise, clipping, epsilon, moments and weight decay.

    No run here is longer than the planned one, past whose end a scheduler may raise.
    """

    def __init__(self, run: RecipeRun, steps: int) -> None:
        self._run, self.parts, self.steps = run, run.parts, min(steps, _STEPS)
        changing = run.nudged(changing_gradients(self.parts, 0, self.steps))
        self.tolerance = allowed_share([x.bare for x in changing], self.parts.lengths)
        # Noise turns a step far more than it stretches it.
        self.length_tolerance = allowed_share(
            [self.parts.lengths(x.bare) for x in changing], np.abs
        )
        self.clipping = clipping_of(run, self.steps, self.tolerance)

    def measure(self, size: float) -> None:
        """Run the rest, on gradients of a `size` that neither recipe clips."""
        run, steady = self._run, steady_gradients(self.parts, size, self.steps)
        self._size, self.dampening = size, np.zeros(len(self.parts))
        self.held = held = run.probe(steady)
        self.rate_tolerance = allowed_share([x.pace for x in run.nudged(steady)], np.abs)
        # Only then is the effective learning rate the one that its user gave.
        self.moves_evenly = typical(
            self.parts.lengths(held.bare) / np.abs(held.pace)
        ) < 1.001 * np.sqrt(self.parts.sizes / 2)
        run.restart()
        # An optimizer with its own copy of the weights pays no heed to their being put back.
        free = run.advance(steady[:8])
        undecayed = (
            free.bare + self.parts.spread(held.shrinkage[:8]) * free.before * self.parts.is_zero
        )
        self.keeps_weights = bool((self.parts.apart(undecayed, held.bare[:8]) > 0.3).any())
        # Each step on small gradients, as a share of that on the usual ones.
        self.on_small, on_smaller = (
            run.probe(steady * (small / size)).pace / held.pace for small in (SMALL, SMALL / 10)
        )
        self.is_linear = typical(np.abs(self.on_small * size / SMALL - 1)) < 0.01
        epsilons, again = map(self._epsilons, (self.on_small, on_smaller), (SMALL, SMALL / 10))
        fits = (
            typical(np.abs(epsilons - again) / (np.abs(epsilons) + 1e-14)) < 0.01
        ) & ~self.is_linear
        self.epsilons = np.where(fits, epsilons, np.nan)
        self.turning = run.probe(10 * size * directions(self.parts, 0, self.steps)).bare
        # With accumulation, only one step in so many moves the weights.
        moving = np.flatnonzero(self.turning.any(axis=1)) + 1
        self.period = int(np.gcd.reduce(moving)) if len(moving) > 1 else 1
        once, twice = (self.parts.lengths(run.probe(0 * steady, k).steps).sum(0) for k in (1, 2))
        self.shrinks = once > 0
        # An adaptive optimizer divides a decay in the gradient by its own size.
        is_divided = twice < 1.5 * once
        # A linear one carries it along in its momentum, in step with the gradient.
        shares = np.ma.masked_invalid(held.shrinkage / held.pace)
        is_carried = self.is_linear & (shares.std(0) < 1e-3 * shares.mean(0)).filled(False)
        self.is_coupled = self.shrinks & (is_divided | is_carried)
        self.coupled_decays = self._coupled_decays() if self.is_coupled.any() else once * np.nan
        self.moments = self._moments()
        # Whether a steady gradient shows the very learning rate, as under SGD, Adam and Lion.
        is_sign = (
            typical(np.abs(self.parts.lengths(self.turning) / self.parts.lengths(held.bare) - 1))
            < 0.001
        )
        is_adam = [bool(x and x.beta1) for x in self.moments]
        self.has_rate = self.is_linear | (self.moves_evenly & (is_sign | is_adam))

    def _epsilons(self, share: np.ndarray, small: float) -> np.ndarray:
        """Return for each step the ε at which a steady gradient g gives a step of g / (g + ε)."""
        return np.asarray(small * self._size * (1 - share) / (share * self._size - small))

    def _moments(self) -> list[Moments | None]:
        """Find each weight's betas from the steps that follow two gradients.

        The signs of those reach only the first moment, which tells the two betas apart.
        """
        if self.steps < 12:
            return [None] * len(self.parts)

        def after(first: int, *signs: int) -> np.ndarray:
            scales = np.zeros(12)
            scales[first : first + len(signs)] = signs
            return self._run.probe(
                steady_gradients(self.parts, self._size, 12) * scales[:, None]
            ).pace

        def betas(first: int) -> np.ndarray:
            opposed = after(first, 1, -1)[-1] / after(first, 1, 1)[-1]
            beta1 = (1 + opposed) / (1 - opposed)
            aged = after(first, 1)[-1] / after(first + 1, 1)[-1]
            return np.array([beta1, (beta1 / aged) ** 2])

        early, late, tail = betas(2), betas(6), after(2, 1)
        carried = after(10, 1)[-1] / after(11, 1)[-1]
        fading = tail[4:] / tail[3:-1]
        found: list[Moments | None] = []
        for i in range(len(self.parts)):
            if tail[2, i] and not tail[3:, i].any():
                found.append(Moments(0, np.nan, 0))
            elif np.allclose(early[:, i], late[:, i], 1e-4, 0) and 0.05 < late[0, i] < 1:
                found.append(Moments(late[0, i], late[1, i], carried[i]))
            elif self.is_linear[i] and np.allclose(fading[:, i], fading[0, i], 1e-5, 0):
                found.append(Moments(fading[0, i], 1, fading[0, i], holds_rate=True))
            else:
                found.append(None)
        return found

    def rates_behind(self, paces: np.ndarray) -> np.ndarray:
        """Return the learning rates that gave these steps on a steady gradient.

        Momentum comes before the learning rate or after it, and the two differ once that changes.
        The right form finds the same learning rates under a gradient that alternates.
        """
        rates, linear = paces.copy(), np.flatnonzero(self.is_linear)
        forms = {i: (self.moments[i] or Moments(0, 1, 0)).forms() for i in linear}
        for i in linear:
            rates[:, i] = forms[i][0].unwound(paces[:, i] / self._size, 1)
        changes = np.abs(rates - rates[0]) > 0.01 * np.abs(rates).max(axis=0)
        doubtful = [i for i in linear if changes[:, i].any() or not self.moments[i]]
        steps = min(len(paces), changes.argmax(axis=0)[doubtful].max(initial=0) + _STEPS)
        runs = self._run.steadily(self._size, steps, not self.keeps_weights, -1) if doubtful else []
        swinging = np.concatenate([moves.pace for moves in runs] or [paces]) / self._size
        for i in doubtful:
            fitting = [
                x for x in forms[i] if x.explains(paces[:steps, i] / self._size, swinging[:, i])
            ]
            self.has_rate[i] = bool(fitting)
            if fitting:
                usual = self.moments[i]
                self.moments[i], rates[:, i] = (
                    fitting[0],
                    fitting[0].unwound(paces[:, i] / self._size, 1),
                )
                first, second, third = np.resize(rates[:, i], 3)
                # PyTorch damps every gradient but the first, which looks like a drop of the
                # learning rate.
                if (
                    fitting[0].holds_rate
                    and second < 0.99 * first
                    and np.isclose(second, third, 1e-6, 0)
                ):
                    self.dampening[i], self.moments[i] = round(1 - second / first, 3), usual
                    self.has_rate[i] = False
        return rates

    def _coupled_decays(self) -> np.ndarray:
        """Find each L2 penalty, as the multiple of the weights that a gradient must cancel."""
        low, high = np.full(len(self.parts), 1e-8), np.full(len(self.parts), 10.0)
        while (high > 1.0005 * low).any():
            middle = np.sqrt(low * high)
            given = np.tile(
                -self.parts.spread(middle) * self.parts.signs * 0.005, (min(self.steps, 4), 1)
            )
            grows = (
                self.parts.sums(
                    self._run.probe(given, 0.01).steps.sum(0)
                    * self.parts.signs
                    * ~self.parts.is_zero
                )
                > 0
            )
            low, high = np.where(grows, low, middle), np.where(grows, middle, high)
        return high
