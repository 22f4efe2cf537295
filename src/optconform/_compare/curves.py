"""Say how two recipes' learning rates and decays differ over a run, for one weight.

Each sentence holds `{for}` or `{these}` where the weights are to be named.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

import numpy as np

from .traits import Traits

# A schedule in float32 is off by a few roundings of its peak, however small the learning rate is by
# then.
SCHEDULE_ROUNDING = 4 * float(np.finfo(np.float32).eps)


class Curves(NamedTuple):
    """The effective learning rates and decays, by side, step and weight."""

    rates: np.ndarray
    # The share of a weight that one step takes off it.
    decays: np.ndarray
    # A smaller decay, or a smaller difference of two, may be rounding.
    least_decay: float
    # That of the factor by which a decay multiplies a weight.
    factor_rounding: float


def _first(holds: np.ndarray) -> int | None:
    return int(holds.argmax()) if holds.any() else None


class _Curve:
    """One side's learning rate, and the landmarks by which people describe it."""

    def __init__(self, rates: np.ndarray, tolerance: float) -> None:
        self.at, self.start, self.end = rates, rates[0], rates[-1]
        self.peak = float(np.abs(rates).max())
        self.first_move = _first(rates != 0) or 0
        self.peak_step = _first(np.abs(rates) >= self.peak * (1 - tolerance / 2)) or 0
        self.low = float(rates[self.peak_step :].min())
        self.low_step = self.peak_step + int(
            (rates[self.peak_step :] <= self.low + SCHEDULE_ROUNDING * self.peak / 4).argmax()
        )
        # Where its first rise or fall ends.
        self.first_turn = self.peak if self.peak_step else self.low

    def time_of(self, level: float) -> float:
        """Return when it first passes this level, between two steps."""
        step = _first((self.at > level) != (self.start > level))
        return (
            float(step - (self.at[step] - level) / (self.at[step] - self.at[step - 1]))
            if step
            else np.nan
        )


class Rates:
    """Two learning rates. They may differ by a lag, a factor, a pace, or in their shape."""

    def __init__(self, rates: np.ndarray, tolerance: float, are_true: bool) -> None:
        # Otherwise they are only the lengths of steps, which a user never set.
        self._are_true = are_true
        self._tolerance, self._steps = tolerance, rates.shape[1]
        self._a, self._b = (_Curve(side, tolerance) for side in rates)
        # The steps at which they differ.
        self.apart = self._unlike(self._a.at)

    def _unlike(self, expected: np.ndarray) -> np.ndarray:
        """Return the steps at which B's learning rate is not as expected. NaN expects nothing."""
        allowed = self._tolerance * np.maximum(
            abs(expected), abs(self._b.at)
        ) + SCHEDULE_ROUNDING * max(self._a.peak, self._b.peak)
        return np.flatnonzero(np.abs(expected - self._b.at) > allowed)

    def sentence(self) -> str:
        first, count = int(self.apart[0]), len(self.apart)
        if count <= 3:
            others = "alone" if count == 1 else f"and {count - 1} more"
            where = f"at step {first + 1:,} {others}"
            return self._lag() or f"the learning rates{{for}} differ {where}: {self._at(first)}"
        widest = int(np.abs(self._a.at - self._b.at).argmax())
        marks = "; ".join(self._landmarks()) or f"at step {widest + 1:,} {self._at(widest)}"
        return self._factor() or self._lag() or f"{self._pace() or self.parting()}: {marks}"

    def _at(self, step: int) -> str:
        a, b = self._a.at[step], self._b.at[step]
        digits = 3 if abs(a - b) > 0.01 * abs(a) else 5
        if not self._are_true:
            return f"B's is {b / a:.{digits}g} times A's"
        return f"B's is {b:.{digits}g} and A's {a:.{digits}g}"

    def _factor(self) -> str | None:
        factor = self._b.peak / (self._a.peak or np.nan)
        if np.isnan(factor) or self._unlike(factor * self._a.at).size:
            return None
        return (
            f"B's learning rate{{for}} is {factor:.{3 if abs(factor - 1) > 0.01 else 5}g} times A's"
        )

    def _lag(self) -> str | None:
        a, b, (first, last) = self._a, self._b, self.apart[[0, -1]]
        hinted = (
            b.peak_step - a.peak_step,
            round(np.nan_to_num(np.subtract(*self._times()[::-1]))),
            b.low_step - a.low_step,
        )
        for lag in filter(None, dict.fromkeys([1, -1, 2, -2, *hinted])):
            start, end, steps = max(lag, 0), self._steps + min(lag, 0), np.arange(self._steps)
            misses = self._unlike(
                np.where((steps >= start) & (steps < end), np.roll(a.at, lag), np.nan)
            )
            missed = misses[(misses >= first) & (misses <= last)]
            since = max(start, missed[-1] + 1 if missed.size else first)
            if 2 * np.sum((self.apart >= since) & (self.apart < end)) >= len(self.apart):
                count = "one step" if abs(lag) == 1 else f"{abs(lag):,} steps"
                sentence = f"B's learning rate{{for}} is {count} {'behind' if lag > 0 else 'ahead'}"
                if missed.size:
                    return f"{self.parting()}, and from step {since + 1:,} {sentence}"
                sentence += f" from step {first + 1:,}" if (misses < first).any() else ""
                return sentence + (f" up to step {last + 1:,}" if (misses > last).any() else "")
        return None

    def _times(self) -> tuple[float, float]:
        """Return when each is halfway through the first rise or fall that both have made."""
        a, b = self._a, self._b
        turn = min(a.first_turn, b.first_turn, key=lambda rate: abs(rate - a.start))
        return a.time_of((a.start + turn) / 2), b.time_of((a.start + turn) / 2)

    def _pace(self) -> str | None:
        pace, last = np.divide(*self._times()), self._steps - 1
        if not abs(np.log(pace)) > 0.05:
            return None
        fast, slow, times = (self._b, self._a, pace) if pace > 1 else (self._a, self._b, 1 / pace)
        early = np.unique(np.linspace(0, last / times, 500).astype(int))
        late = np.minimum(np.round(early * times), last).astype(int)
        # A drop may land a step to either side.
        is_near = np.abs(fast.at[early] - slow.at[late]) <= 0.01 * min(fast.peak, slow.peak)
        sentence = (
            f"B's schedule{{for}} runs {times:.3g} times as {'fast' if pace > 1 else 'slowly'} "
            "as A's"
        )
        return sentence if len(early) >= 5 and is_near.mean() >= 0.98 else None

    def parting(self) -> str:
        return f"the learning rates{{for}} part at step {self.parts_at() + 1:,}"

    def parts_at(self) -> int:
        """Return where they part.

        Two curves that leave one peak do so there, before their gap counts.
        """
        peak, first = self._a.peak_step, int(self.apart[0])
        if peak != self._b.peak_step or peak >= first:
            return first
        at_peak, halfway, gap = (self._b.at - self._a.at)[[peak, (peak + first + 1) // 2, first]]
        is_gradual = 0.1 < (halfway - at_peak) / (gap - at_peak) < 0.9
        return peak if is_gradual or 0 < peak == first - 1 else first

    def _landmarks(self) -> Iterator[str]:
        a, b = self._a, self._b
        if abs(a.peak - b.peak) > max(0.004, self._tolerance) * a.peak:
            peaks = (
                f"{b.peak:.3g} and A's at {a.peak:.3g}"
                if self._are_true
                else f"{b.peak / a.peak:.3g} times A's"
            )
            yield f"B's learning rate peaks at {peaks}"
        warm_a, warm_b = a.peak_step + 1, b.peak_step + 1
        if abs(a.first_move - b.first_move) > 2:
            yield (
                f"B's learning rate is zero for {b.first_move:,} steps and A's for {a.first_move:,}"
            )
        elif bool(a.peak_step) != bool(b.peak_step):
            warm, cold = "AB" if a.peak_step else "BA"
            yield f"{warm} warms up until step {max(warm_a, warm_b):,}, and {cold} does not"
        elif a.peak_step != b.peak_step:
            yield f"B's warm-up ends at step {warm_b:,} and A's at step {warm_a:,}"
        starts, ends = (
            [x / (c.peak or 1) for x, c in zip(xs, (b, a))]
            for xs in ((b.start, a.start), (b.end, a.end))
        )
        if a.peak_step and b.peak_step and not np.isclose(starts[0], starts[1], 0.01, 1e-4):
            yield "B's learning rate starts at {} of its peak and A's at {}".format(
                *map(_percent, starts)
            )
        falls = all(curve.low < 0.99 * curve.peak for curve in (a, b))
        if falls and abs(a.low_step - b.low_step) > 0.002 * self._steps:
            steps = (f"{float(f'{curve.low_step + 1:.3g}'):,.0f}" for curve in (b, a))
            yield "B's learning rate reaches its lowest near step {} and A's near step {}".format(
                *steps
            )
        if not np.isclose(ends[0], ends[1], 0.01, 2e-3):
            yield "B's learning rate ends at {} of its peak and A's at {}".format(
                *map(_percent, ends)
            )


def _percent(share: float) -> str:
    return f"{round(100 * share, 2) + 0:.3g}%"


def decay_difference(
    curves: Curves, weight: int, tolerance: float, traits: Sequence[Traits], is_same_formula: bool
) -> tuple[str, int] | None:
    """Return how the decays differ, if they do, and the first step that shows it."""
    rates, decays = curves.rates[..., weight], curves.decays[..., weight]
    peak_rates, peaks = np.abs(rates).max(axis=1), np.abs(decays).max(axis=1)
    has = [
        x.shrinks[weight] or peak
        for x, peak in zip(traits, peaks > curves.least_decay + SCHEDULE_ROUNDING * peak_rates)
    ]
    is_coupled = [each.is_coupled[weight] for each in traits]
    moved = 1 + (_first(np.asarray(rates.any(axis=0))) or 0)
    if has[0] != has[1]:
        does, does_not = "AB" if has[0] else "BA"
        since = _first(abs(decays[int(has[1])]) > curves.least_decay)
        return (
            f"{{these}} decay{{s}} in {does} and not in {does_not}",
            moved if since is None else since + 1,
        )
    if not has[0] or not is_same_formula:
        return None
    if is_coupled[0] != is_coupled[1]:
        adds, other = "AB" if is_coupled[0] else "BA"
        return f"{adds} adds the weight decay to the gradient, and {other} decouples it", moved
    if is_coupled[0]:
        ours, theirs = (each.coupled_decays[weight] for each in traits)
        return None if abs(theirs / ours - 1) < 0.002 else (_amounts(ours, theirs), moved)

    def first_gap(x: np.ndarray, y: np.ndarray, peak: float) -> int | None:
        return _first(
            np.abs(x - y)
            > tolerance * np.abs(x + y) + curves.least_decay + SCHEDULE_ROUNDING * peak
        )

    def is_multiple(factor: float) -> bool:
        """Whether B's decay is so many times A's, once the learning rates are accounted for."""
        ours, theirs = decays * rates[::-1] / peak_rates.max()
        return first_gap(factor * ours, theirs, 2 * peaks.max()) is None

    first, factors = first_gap(decays[0], decays[1], peaks.max()), peaks / peak_rates
    factors *= np.sign(decays.sum(axis=1) * rates.sum(axis=1))
    if first is None or is_multiple(1):
        return None
    follows = [
        first_gap(factors[side] * rates[side], decays[side], peaks[side]) is None for side in (0, 1)
    ]
    if all(follows) and all(each.moves_evenly[weight] for each in traits):
        return _amounts(*factors), first + 1
    if all(follows) or is_multiple(factors[1] / factors[0]):
        return f"B's weight decay{{for}} is {factors[1] / factors[0]:.3g} times A's", first + 1
    if any(follows):
        does, does_not = "AB" if follows[0] else "BA"
        return (
            f"{does}'s weight decay follows the learning rate, and {does_not}'s does not",
            first + 1,
        )
    return f"the weight decays{{for}} part at step {first + 1:,}", first + 1


def _amounts(a: float, b: float) -> str:
    return f"B's weight decay{{for}} is {b:.3g} and A's {a:.3g}"
