"""Run one recipe, and read its optimizer's traits off short runs on chosen gradients."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any, Callable, Iterator, NamedTuple, cast

import numpy as np

from ..adapters.api import Api
from ..adapters.trainer import STRETCH, Parts, Trainer
from ..errors import TargetError
from ..numerics.noise import NUDGES, allowed_share, typical
from ..numerics.sameness import STRIDES
from .results import LEAST_NORM, MOST_NORM
from .source import Source

_GOLDEN = (5**0.5 - 1) / 2


def directions(parts: Parts, first: int, count: int, weights: Any = 1) -> np.ndarray:
    """Of norm 1, with each weight's share changing, and no element so small that epsilon rules."""
    random = np.random.RandomState(first)
    drawn = random.uniform(-1, 1, (count, parts.size))
    drawn = (drawn + np.sign(drawn) / 2) * parts.spread(
        weights * random.uniform(1, 2, (count, len(parts)))
    )
    return np.asarray(drawn / np.linalg.norm(drawn, axis=1, keepdims=True))


def changing_gradients(parts: Parts, first: int, count: int) -> np.ndarray:
    """Any few steps in a row have norms all over the range, so each threshold is often crossed."""
    heights = (0.7 + _GOLDEN * np.arange(first, first + count)) % 1
    norms = LEAST_NORM * (MOST_NORM / LEAST_NORM) ** heights
    return np.asarray(directions(parts, first, count) * norms[:, None])


def steady_gradients(parts: Parts, size: float, count: int) -> np.ndarray:
    """The same at each step, and in both halves of each weight."""
    return np.tile(size * parts.signs, (count, 1))


class Moves(NamedTuple):
    """One row for each step."""

    before: np.ndarray
    after: np.ndarray
    parts: Parts

    @property
    def steps(self) -> np.ndarray:
        return np.asarray(self.after - self.before)

    @property
    def bare(self) -> np.ndarray:
        """The steps of the elements that start at zero, and so without any decay."""
        return np.asarray(self.steps * self.parts.is_zero)

    @property
    def pace(self) -> np.ndarray:
        """How far those move against a steady gradient, on average."""
        return np.asarray(self.parts.sums(-self.bare * self.parts.signs) / (self.parts.sizes / 2))

    @property
    def shrinkage(self) -> np.ndarray:
        """Both halves get the same steady gradient, so only a decay sets their steps apart."""
        sides = np.where(self.parts.is_zero, -self.parts.signs, self.parts.signs)
        return np.asarray(
            -self.parts.sums(self.steps * sides) / self.parts.sums(self.before * sides)
        )

    @property
    def factor_rounding(self) -> float:
        """A recipe may decay float64 weights by a factor that it has computed in float32."""
        factors = 1 - self.shrinkage
        is_narrow = np.allclose(factors, factors.astype(np.float32), 0, 1e-13)
        return float(np.finfo(np.float32).eps) if is_narrow and (factors < 1 - 1e-8).any() else 0.0


class RecipeRun:
    def __init__(
        self, letter: str, source: Source, api: Api, parts: Parts, scopes: contextlib.ExitStack
    ) -> None:
        self.letter, self.source, self.parts, self._scopes = letter, source, parts, scopes
        self.api, self._second = api, cast("Trainer | None", None)
        # A decay can vanish in float32, so that is only for a recipe that takes no float64.
        try:
            self._start_in("float64")
        except TargetError:
            self._start_in("float32")

    def _start_in(self, dtype: str) -> None:
        self.trainer = self.source.trainer(self.api, dtype, self.parts, self._scopes)
        with self.source.blamed("at its first step"):
            self.trainer.run_steps(self.parts.start, np.array([self.parts.signs]), holds=False)
        self.restart()

    def restart(self, scale: float = 1) -> None:
        with self.source.blamed("as it is built"):
            self.trainer.restart()
        self._weights, self._done = scale * self.parts.start, 0

    def advance(self, gradients: np.ndarray, holds: bool = False) -> Moves:
        moves = self._played(self.trainer, gradients, holds)
        self._weights = self._weights if holds else moves.after[-1]
        self._done += len(gradients)
        return moves

    def probe(self, gradients: np.ndarray, scale: float = 1) -> Moves:
        """The first steps of a new run, each from the first weights times `scale`."""
        self.restart(scale)
        return self.advance(gradients, holds=True)

    def nudged(self, given: np.ndarray) -> list[Moves]:
        """Return the five runs around these gradients from which noise is measured."""
        nudge = STRIDES[1] * np.random.RandomState(0).uniform(-1, 1, given.shape)
        return [self.probe(given * (1 + k * nudge)) for k in NUDGES]

    def steadily(self, size: float, steps: int, holds: bool, sign: int = 1) -> Iterator[Moves]:
        """Yield a new run's steps on a steady gradient, which with a `sign` of -1 alternates."""
        self.restart()
        for first in range(0, steps, STRETCH):
            signs = sign ** np.arange(first, min(first + STRETCH, steps))
            yield self.advance(
                steady_gradients(self.parts, size, len(signs)) * signs[:, None], holds
            )

    def resumed(self, gradients: np.ndarray) -> Moves:
        """The next steps of a recipe that is built anew, and loads this run's checkpoint."""
        self._second = self._second or self.source.trainer(
            self.api, self.trainer.dtype, self.parts, self._scopes
        )
        with self.source.blamed("as it is saved and loaded"):
            self._second.restart()
            self._second.restore(self.trainer.save())
        return self._played(self._second, gradients, holds=False)

    def _played(self, trainer: Trainer, gradients: np.ndarray, holds: bool) -> Moves:
        with self.source.blamed(
            f"within steps {self._done + 1:,} to {self._done + len(gradients):,}"
        ):
            after = trainer.run_steps(self._weights, gradients, holds)
        before = np.broadcast_to(self._weights, after.shape)
        return Moves(before if holds else np.vstack([self._weights, after[:-1]]), after, self.parts)


SMALL = 1e-6
_STEPS = 48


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

    def forms(self) -> list[Moments]:
        """Return this momentum, and then the same with the learning rate inside it."""
        carried = (self.beta1, self.beta1**2 / (1 + self.beta1))
        return [self, *(self._replace(carried=x, holds_rate=True) for x in carried)]

    def unwound(self, paces: np.ndarray, sign: int) -> np.ndarray:
        """Return the rates at which plain momentum takes these steps, on gradients of sign^t."""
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
    """No run here is longer than the planned one, past whose end a scheduler may raise."""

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
        # Only then is the effective rate the one that its user gave.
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
        """At each step, the ε for which a steady gradient g gives a step of g / (g + ε)."""
        return np.asarray(small * self._size * (1 - share) / (share * self._size - small))

    def _moments(self) -> list[Moments | None]:
        """From the steps that follow two gradients, whose signs reach only the first moment."""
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

        Momentum comes before the rate or after it, and the two differ once that changes. The right
        form finds the same rates under a gradient that alternates.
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
                # PyTorch damps every gradient but the first, which looks like a drop of the rate.
                if (
                    fitting[0].holds_rate
                    and second < 0.99 * first
                    and np.isclose(second, third, 1e-6, 0)
                ):
                    self.dampening[i], self.moments[i] = round(1 - second / first, 3), usual
                    self.has_rate[i] = False
        return rates

    def _coupled_decays(self) -> np.ndarray:
        """The factor of the weights that a gradient must cancel for them to stand still."""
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
    what: str
    limit: float
    is_relative: bool = False
    # Whether the gradients of weights that it never moves count in the norm.
    counts_frozen: bool = False

    def largest_spared(self, parts: Parts) -> float:
        """The size of equal elements from which it acts."""
        measure = _MEASURES.get(self.what, _MEASURES[GLOBAL])
        return float(self.limit / measure(parts, np.ones((1, parts.size))).max())


class _Trial(NamedTuple):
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

    def blindness(self, scale: int = 1) -> Callable[[np.ndarray], bool]:
        """A test of whether other gradients give the same steps."""
        plain = self.run.probe(self.gradients, scale).bare

        def is_blind(gradients: np.ndarray) -> bool:
            steps = self.run.probe(gradients, scale).bare
            return bool((self.run.parts.apart(steps, plain) <= self.allowed)[:, self.weights].all())

        return is_blind

    def clips(self, what: str, limit: float, scale: int = 1) -> bool:
        """Whether it clips in this way, at this limit or below."""
        return self.blindness(scale)(_clipped(self.run.parts, self.gradients, what, limit))

    def ignores(self, others: np.ndarray) -> bool:
        return self.blindness()(self.gradients + 200 * _HIGHEST * self.run.parts.spread(others))

    def limit(self, what: str) -> float:
        rough = self._bisected(what, _LOWEST, _HIGHEST, 1.2)
        # An optimizer that keeps only signs shows its limit best on gradients that lie around it.
        usual = rough / _MEASURES[what](self.run.parts, self.gradients / self.norms[:, None]).mean()
        near = self._replace(
            norms=usual * np.resize([0.1, 4, 0.2, 0.5, 0.3, 2, 0.7], len(self.norms))
        )
        return near._bisected(what, rough / 1.2, 2 * rough, 1.0005)

    def _bisected(self, what: str, low: float, high: float, precision: float) -> float:
        is_blind, gradients = self.blindness(), self.gradients
        while high > precision * low:
            middle = (low * high) ** 0.5
            is_above = is_blind(_clipped(self.run.parts, gradients, what, middle))
            low, high = (low, middle) if is_above else (middle, high)
        return high


def _clipped(parts: Parts, gradients: np.ndarray, what: str, limit: float) -> np.ndarray:
    return np.asarray(gradients * np.minimum(1, limit / _MEASURES[what](parts, gradients)))


def clipping_of(run: RecipeRun, steps: int, allowed: np.ndarray) -> RecipeClipping | None:
    moved = run.parts.lengths(run.probe(directions(run.parts, 0, steps)).bare).sum(axis=0) > 0
    trial = _Trial(run, allowed, np.geomspace(_LOWEST, 200 * _HIGHEST, steps), moved)
    what = next((x for x in _MEASURES if moved.any() and trial.clips(x, _HIGHEST)), None)
    if not what or trial.clips(what, _LOWEST):
        return None
    limit = trial.limit(what)
    if not trial.clips(what, 1.5 * limit, scale=4):
        return RecipeClipping(what, limit, is_relative=True)
    if what == GLOBAL:
        first, *others = np.eye(len(run.parts), dtype=bool)[moved]
        single = trial._replace(weights=first)
        if not single.clips(what, _LOWEST) and any(map(single.ignores, others)):
            return RecipeClipping(_GROUPS, single.limit(what))
    return RecipeClipping(what, limit, counts_frozen=not moved.all() and not trial.ignores(~moved))
