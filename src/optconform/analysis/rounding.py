"""Say whether rounding at random is fair. Each limit follows from Hoeffding's inequality."""

from __future__ import annotations

import itertools
import math

import numpy as np

from .errors import Violation

# How often a right port fails one of these tests.
FALSE_ALARMS = 1e-9
# A step that is computed in 16 bits is off by up to so many roundings, which all elements share.
_ROUNDINGS = 8


def _limit(draws: float, tests: int) -> float:
    """For the mean of independent numbers that each lie in a range of 1."""
    return math.sqrt(math.log(2 * tests / FALSE_ALARMS) / (2 * draws))


def are_neighbours(moves: np.ndarray, exact: np.ndarray, unit: float) -> np.ndarray:
    """For each step, whether every weight lands beside the exact value."""
    gaps = np.abs(moves - exact[:, None]).max(axis=1)
    return np.asarray(gaps < 1 + _ROUNDINGS * unit * np.abs(exact))


def require_fair(moves: np.ndarray, exact: np.ndarray, unit: float) -> None:
    """By step and element, and by step, in units of the last place. `unit` is one rounding."""
    for bad in np.flatnonzero(~are_neighbours(moves, exact, unit)):
        worst = moves[bad, np.abs(moves[bad] - exact[bad]).argmax()]
        raise Violation(
            f"a weight lands on no neighbour of the exact value: at step {bad + 1} it moved "
            f"{worst:.3g} units in the last place, for {exact[bad]:.3g}"
        )
    _require_independent(moves, exact)
    for step, (own, wanted) in enumerate(zip(moves, exact), 1):
        limit = _limit(own.size, len(moves)) + _ROUNDINGS * unit * abs(wanted)
        if abs(own.mean() - wanted) > limit:
            raise Violation(
                f"the mean is not the exact value: at step {step} it moved {own.mean():.3f} units "
                f"in the last place, expected {wanted:.3f} ± {limit:.2g}"
            )


def _require_independent(moves: np.ndarray, exact: np.ndarray) -> None:
    steps, count = moves.shape
    noise = moves - moves.mean(axis=1, keepdims=True)
    if not noise[np.abs(exact).argmax()].any() and np.abs(exact).max() > _limit(count, 1):
        raise Violation("the noise is shared: all elements round the same way")
    # The products at one distance fall into three sets, each of independent ones.
    spectra = np.abs(np.fft.rfft(noise)) ** 2
    alike = np.abs(np.fft.irfft(spectra, count)[:, 1 : count // 2 + 1] / count).max(axis=0)
    is_shared = alike > _limit(count / 3, 3 * count * steps)
    if is_shared.any():
        distance = 1 + int((alike > 0.9 * alike.max()).argmax())
        raise Violation(f"the noise is shared between elements that lie {distance:,} apart")
    for first, second in itertools.combinations(range(steps), 2):
        # A port that makes up for its last rounding has products below zero, and is right.
        if np.mean(noise[first] * noise[second]) > _limit(count, steps**2):
            raise Violation(f"the noise of step {first + 1} is repeated at step {second + 1}")
