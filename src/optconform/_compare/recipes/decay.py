"""Say how two recipes differ in the decay of one weight."""

from __future__ import annotations

import numpy as np

from .rates import SCHEDULE_ROUNDING
from .tape import DECAY, RATE, Series, Tape
from .traits import Traits


class Decays:
    """A decay is the share of the weight that one step takes off it."""

    def __init__(self, tape: Tape, weight: int, tolerance: float, a: Traits, b: Traits) -> None:
        self._tape, self._weight, self._tolerance, self._traits = tape, weight, tolerance, (a, b)
        self._rates = [tape.series(RATE, side, weight) for side in (0, 1)]
        self._decays = [tape.series(DECAY, side, weight) for side in (0, 1)]
        self._peak_rates, self._peaks = tape.peaks[:, :, weight]

    def sentence(self, is_same_formula: bool) -> tuple[str, int] | None:
        """With the first step at which it shows."""
        tape, weight, rates = self._tape, self._weight, self._rates
        least = tape.least_decay + SCHEDULE_ROUNDING * self._peak_rates
        has = [x.shrinks[weight] or peak for x, peak in zip(self._traits, self._peaks > least)]
        is_coupled = [each.is_coupled[weight] for each in self._traits]
        moved = 1 + (tape.first(lambda t: (rates[0](t) != 0) | (rates[1](t) != 0)) or 0)
        if has[0] != has[1]:
            does, does_not = "AB" if has[0] else "BA"
            since = tape.first(lambda t: abs(self._decays[int(has[1])](t)) > tape.least_decay)
            step = moved if since is None else since + 1
            return f"{{these}} decay{{s}} in {does} and not in {does_not}", step
        if not has[0] or not is_same_formula:
            return None
        if is_coupled[0] != is_coupled[1]:
            adds, other = "AB" if is_coupled[0] else "BA"
            return f"{adds} adds the weight decay to the gradient, and {other} decouples it", moved
        if is_coupled[0]:
            ours, theirs = (each.coupled_decays[weight] for each in self._traits)
            return None if abs(theirs / ours - 1) < 0.002 else (_amounts(ours, theirs), moved)
        return self._decoupled()

    def _decoupled(self) -> tuple[str, int] | None:
        (a, b), (rate_a, rate_b) = self._decays, self._rates
        peak, peak_rate = self._peaks.max(), self._peak_rates.max()
        first = self._first_gap(a, b, peak)

        def is_multiple(factor: float) -> bool:
            """Whether B's decay is so many times A's, once the rates are accounted for."""
            gap = self._first_gap(
                lambda t: factor * a(t) * rate_b(t) / peak_rate,
                lambda t: b(t) * rate_a(t) / peak_rate,
                2 * peak,
            )
            return gap is None

        if first is None or is_multiple(1):
            return None
        factors = self._peaks / self._peak_rates
        follows = [self._follows_rate(side, factors[side]) for side in (0, 1)]
        if all(follows) and all(each.moves_evenly[self._weight] for each in self._traits):
            return _amounts(*factors), first + 1
        if all(follows) or is_multiple(factors[1] / factors[0]):
            return f"B's weight decay{{for}} is {factors[1] / factors[0]:.3g} times A's", first + 1
        if any(follows):
            does, does_not = "AB" if follows[0] else "BA"
            return f"{does}'s weight decay follows the rate, and {does_not}'s does not", first + 1
        return f"the weight decays{{for}} part at step {first + 1:,}", first + 1

    def _follows_rate(self, side: int, factor: float) -> bool:
        rate, decay = self._rates[side], self._decays[side]
        return self._first_gap(lambda t: factor * rate(t), decay, self._peaks[side]) is None

    def _first_gap(self, x: Series, y: Series, peak: float) -> int | None:
        floor = self._tape.least_decay + SCHEDULE_ROUNDING * peak
        return self._tape.first(
            lambda t: np.abs(x(t) - y(t)) > self._tolerance * np.abs(x(t) + y(t)) + floor
        )


def _amounts(a: float, b: float) -> str:
    return f"B's weight decay{{for}} is {b:.3g} and A's {a:.3g}"
