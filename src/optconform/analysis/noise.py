"""How far rounding alone moves a port's steps, measured on the port itself.

The method is that of Moré and Wild, "Estimating computational noise" (2011). Five runs have their
inputs moved along one line, in equal strides. Their fourth difference cancels all that is smooth.
A number that no input reaches is rounded alike in all five, so a run in float64 measures that.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

import numpy as np

from optconform.reference.fields import LONGEST_MEMORY, hyperparameters_of, with_values
from optconform.reference.precision import FORMATS

from .sameness import kind_of
from .trial import Recording, Trial, with_numbers

Play = Callable[[Trial], Recording]

_FOURTH_DIFFERENCE = dict(zip((-2, -1, 0, 1, 2), np.array([1, -4, 6, -4, 1]) / np.sqrt(70)))
# The shortest that is likely to change some of the roundings that are done in 16 bits.
_STRIDE_FOR_16_BITS = 2.0**-10
# The most that rounding β to float32 changes a step, as a share of it, through 1 − β.
ROUNDED_BETA = FORMATS["float32"].unit / 2 / (1 - LONGEST_MEMORY)


def strides_for(trial: Trial, reorders: bool = False) -> tuple[float, ...]:
    """A short stride never changes a rounding that a port does in 16 bits, and a long one does.

    A twin that `reorders` its sums also rounds each of those anew, which takes a longer one yet.
    """
    is_narrow = any(weight.dtype.endswith("16") for weight in trial.weights)
    if is_narrow:
        return (2.0**-5,)
    usual = 2.0**-18, _STRIDE_FOR_16_BITS
    return (*usual, 2.0**-7) if reorders else usual


def noise_in(play: Play, trial: Trial, middle: Recording, stride: float) -> list[np.ndarray]:
    """For each weight, a sample of each step's rounding error. `middle` is the trial, played."""
    runs = {k: play(_nudged(trial, k * stride)) if k else middle for k in _FOURTH_DIFFERENCE}
    return [
        np.asarray(sum(factor * runs[k].moves(i) for k, factor in _FOURTH_DIFFERENCE.items()))
        for i in range(len(trial.weights))
    ]


def usual_noise_in(play: Play, trial: Trial) -> dict[str, float]:
    """For each kind of weight, the rounding error of a typical element, as a share of its step.

    It is zero unless the optimizer computes in fewer bits than its weights have, as Muon does. On
    a tiny matrix, or where one element outweighs the rest, no nudge changes how that rounds. So
    this is measured once, on an ordinary float32 `trial`, and holds for every other.
    """
    middle, shares = play(trial), {}
    for i, noise in enumerate(noise_in(play, trial, middle, _STRIDE_FOR_16_BITS)):
        weights = np.array([step[i] for step in middle.after])
        beyond = np.maximum(np.abs(noise) - 2 * FORMATS["float32"].error(weights), 0)
        with np.errstate(all="ignore"):
            share = np.median(beyond) / np.median(np.abs(middle.moves(i)))
        shares[kind_of(trial.weights[i].shape)] = float(share) if np.isfinite(share) else 0.0
    return shares


def scalar_rounding_in(play: Play, trial: Trial, middle: Recording) -> list[np.ndarray]:
    """For each weight, how far each step is from that of the same code in float64.

    This shows the rounding of constants, such as a bias correction whose β is no argument. A wrong
    formula is wrong in float64 too, and so adds nothing. Nor does a step that is further off than
    a float32 scalar can explain, for that is a fault of one dtype.
    """
    wide = play(replace(trial.in_dtype("float64"), has_wide_scalars=True))

    def error(step: int, i: int) -> np.ndarray:
        end = wide.after[step][i]
        move = end - wide.before[step][i]
        gap = middle.after[step][i] - middle.before[step][i] - move
        # β is rounded, and so is its power.
        most = 2 * ROUNDED_BETA * np.abs(move) + FORMATS["float32"].error(end)
        return np.asarray(gap if np.linalg.norm(gap) <= np.linalg.norm(most) else 0 * end)

    steps = range(len(middle.after))
    return [np.array([error(step, i) for step in steps]) for i in range(len(trial.weights))]


def _nudged(trial: Trial, by: float) -> Trial:
    """Each number moves by its own share of itself, so zeros and signs stay."""
    random = np.random.RandomState(0)

    def nudge(values: np.ndarray, variable: int) -> np.ndarray:
        factors = 1 + by * random.uniform(-1, 1, np.shape(values))
        return FORMATS[trial.weights[variable].dtype].round(values * factors)

    numbers = {name: getattr(trial.settings, name) for name in hyperparameters_of(trial.settings)}
    # A decay rate acts by its distance from 1. A whole number may select a formula, and stays.
    settings = {
        name: x - by * (1 - x) if 0.5 < x < 1 else x + by * x
        for name, x in numbers.items()
        if isinstance(x, float) and not x.is_integer() and x != 0.5
    }
    moved = trial.starting_at([nudge(weight.start, i) for i, weight in enumerate(trial.weights)])
    moved = moved.with_gradients(lambda _, i, g: with_numbers(g, lambda x: nudge(x, i)))
    return replace(moved, settings=with_values(trial.settings, **settings))
