"""Say how two series of rates differ: by a lag, a factor, a pace, or in their shape."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from .tape import RATE, Series, Span, Tape

# A schedule in float32 is off by a few roundings of its peak, however small the rate is by then.
SCHEDULE_ROUNDING = 4 * float(np.finfo(np.float32).eps)


class Curve:
    """One side's rate for one weight, and the landmarks by which people describe it."""

    def __init__(self, tape: Tape, side: int, weight: int, tolerance: float) -> None:
        self._tape, self.at = tape, tape.series(RATE, side, weight)
        self.peak = float(tape.peaks[RATE, side, weight])
        self.start, self.end = self.at(np.array([0, tape.steps - 1]))
        self.first_move = tape.first(lambda t: self.at(t) != 0) or 0
        top = self.peak * (1 - tolerance / 2)
        self.peak_step = tape.first(lambda t: np.abs(self.at(t)) >= top) or 0
        self.low = min(self.at(block).min() for block in tape.blocks(self.peak_step))
        bottom = self.low + SCHEDULE_ROUNDING * self.peak / 4
        self.low_step = tape.first(lambda t: self.at(t) <= bottom, self.peak_step) or 0

    @property
    def first_turn(self) -> float:
        """The rate at which its first rise or fall ends."""
        return self.peak if self.peak_step else float(self.low)

    def time_of(self, level: float) -> float:
        """When it first passes this rate, between two steps."""
        step = self._tape.first(lambda t: (self.at(t) > level) != (self.start > level))
        if not step:
            return np.nan
        before, after = self.at(np.array([step - 1, step]))
        return float(step - (after - level) / (after - before))


class Rates:
    def __init__(self, tape: Tape, weight: int, tolerance: float) -> None:
        self._tape, self._tolerance = tape, tolerance
        self._a, self._b = (Curve(tape, side, weight, tolerance) for side in (0, 1))
        self.span = tape.where(self._unlike(self._a.at))

    def _unlike(self, expected: Series) -> Series:
        """Where B's rate is not as expected."""
        floor = SCHEDULE_ROUNDING * max(self._a.peak, self._b.peak)

        def differs(steps: np.ndarray) -> np.ndarray:
            x, y = expected(steps), self._b.at(steps)
            return np.asarray(np.abs(x - y) > self._tolerance * np.maximum(abs(x), abs(y)) + floor)

        return differs

    def sentence(self, span: Span) -> str:
        """It holds `{for}` where the weights are to be named."""
        if span.total <= 3:
            return self._lag(span) or self._blip(span)
        marks = "; ".join(self._landmarks()) or self._widest_gap()
        return (
            self._factor()
            or self._lag(span)
            or ": ".join(filter(None, [self._pace() or self._parting(span), marks]))
        )

    def _blip(self, span: Span) -> str:
        others = "alone" if span.total == 1 else f"and {span.total - 1} more"
        return (
            f"the rates{{for}} differ at step {span.first + 1:,} {others}: {self._at(span.first)}"
        )

    def _widest_gap(self) -> str:
        def widest(steps: np.ndarray) -> int:
            return int(steps[np.abs(self._a.at(steps) - self._b.at(steps)).argmax()])

        step = widest(np.array(list(map(widest, self._tape.blocks()))))
        return f"at step {step + 1:,} {self._at(step)}"

    def _at(self, step: int) -> str:
        a, b = (float(curve.at(np.array(step))) for curve in (self._a, self._b))
        digits = 3 if abs(a - b) > 0.01 * abs(a) else 5
        return f"B's is {b:.{digits}g} and A's {a:.{digits}g}"

    def _factor(self) -> str | None:
        factor = self._b.peak / (self._a.peak or np.nan)
        if np.isnan(factor) or self._tape.where(self._unlike(lambda t: factor * self._a.at(t))):
            return None
        digits = 3 if abs(factor - 1) > 0.01 else 5
        return f"B's rate{{for}} is {factor:.{digits}g} times A's"

    def _lag(self, span: Span) -> str | None:
        tape, a = self._tape, self._a
        later = np.nan_to_num(np.subtract(*self._times()[::-1]))
        hinted = self._b.peak_step - a.peak_step, round(later), self._b.low_step - a.low_step
        for lag in filter(None, dict.fromkeys([1, -1, 2, -2, *hinted])):
            misses = self._unlike(lambda t, lag=lag: a.at(t - lag))  # type: ignore[misc]
            start, end = max(lag, 0), tape.steps + min(lag, 0)
            missed = tape.where(misses, max(start, span.first), min(end, span.last + 1))
            since = max(start, missed.last + 1 if missed else span.first)
            explained = tape.where(self._unlike(a.at), since, end)
            if not explained or explained.total < span.total / 2:
                continue
            count = "one step" if abs(lag) == 1 else f"{abs(lag):,} steps"
            sentence = f"B's rate{{for}} is {count} {'behind' if lag > 0 else 'ahead'}"
            if missed:
                return f"{self._parting(span)}, and from step {since + 1:,} {sentence}"
            if tape.where(misses, start, span.first):
                sentence += f" from step {span.first + 1:,}"
            if tape.where(misses, max(start, span.last + 1), end):
                sentence += f" up to step {span.last + 1:,}"
            return sentence
        return None

    def _times(self) -> tuple[float, float]:
        """When each is halfway through the first rise or fall that both have made."""
        a, b = self._a, self._b
        turn = min(a.first_turn, b.first_turn, key=lambda rate: abs(rate - a.start))
        return a.time_of((a.start + turn) / 2), b.time_of((a.start + turn) / 2)

    def _pace(self) -> str | None:
        pace, last = np.divide(*self._times()), self._tape.steps - 1
        if not abs(np.log(pace)) > 0.05:
            return None
        fast, slow = (self._b, self._a) if pace > 1 else (self._a, self._b)
        times = max(pace, 1 / pace)
        early = np.unique(np.linspace(0, last / times, 500).astype(int))
        late = np.minimum(np.round(early * times), last).astype(int)
        # A drop may land a step to either side.
        is_near = np.abs(fast.at(early) - slow.at(late)) <= 0.01 * min(fast.peak, slow.peak)
        if len(early) < 5 or is_near.mean() < 0.98:
            return None
        how = "fast" if pace > 1 else "slowly"
        return f"B's schedule{{for}} runs {times:.3g} times as {how} as A's"

    def _parting(self, span: Span) -> str:
        return f"the rates{{for}} part at step {self.parts_at(span) + 1:,}"

    def parts_at(self, span: Span) -> int:
        """Two curves that leave one peak part there, long before their gap counts."""
        peak = self._a.peak_step
        if peak != self._b.peak_step or peak >= span.first:
            return span.first
        steps = np.array([peak, (peak + span.first + 1) // 2, span.first])
        at_peak, halfway, gap = self._b.at(steps) - self._a.at(steps)
        is_gradual = 0.1 < (halfway - at_peak) / (gap - at_peak) < 0.9
        return peak if is_gradual or 0 < peak == span.first - 1 else span.first

    def _landmarks(self) -> Iterator[str]:
        a, b = self._a, self._b
        if abs(a.peak - b.peak) > max(0.004, self._tolerance) * a.peak:
            yield f"B's rate peaks at {b.peak:.3g} and A's at {a.peak:.3g}"
        warm_a, warm_b = a.peak_step + 1, b.peak_step + 1
        if abs(a.first_move - b.first_move) > 2:
            yield f"B's rate is zero for {b.first_move:,} steps and A's for {a.first_move:,}"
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
            yield "B's rate starts at {} of its peak and A's at {}".format(*map(_percent, starts))
        falls = all(curve.low < 0.99 * curve.peak for curve in (a, b))
        if falls and abs(a.low_step - b.low_step) > 0.002 * self._tape.steps:
            steps = (f"{float(f'{curve.low_step + 1:.3g}'):,.0f}" for curve in (b, a))
            yield "B's rate reaches its lowest near step {} and A's near step {}".format(*steps)
        if not np.isclose(ends[0], ends[1], 0.01, 2e-3):
            yield "B's rate ends at {} of its peak and A's at {}".format(*map(_percent, ends))


def _percent(share: float) -> str:
    return f"{round(100 * share, 2) + 0:.3g}%"
