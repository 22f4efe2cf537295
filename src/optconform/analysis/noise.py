"""How far rounding alone moves a port's steps, measured on the port itself.

The method is that of Moré and Wild, "Estimating computational noise" (2011). Five runs have their
inputs moved along one line, in equal strides. Their fourth difference cancels all that is smooth.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

import numpy as np

from optconform.reference.fields import hyperparameters_of, with_values
from optconform.reference.precision import FORMATS

from .trial import Recording, Trial, with_numbers

Play = Callable[[Trial], Recording]

_FOURTH_DIFFERENCE = dict(zip((-2, -1, 0, 1, 2), np.array([1, -4, 6, -4, 1]) / np.sqrt(70)))


def strides_for(trial: Trial, reorders: bool = False) -> tuple[float, ...]:
    """A short stride never changes a rounding that a port does in 16 bits, and a long one does.

    A twin that `reorders` its sums also rounds each of those anew, which takes a longer one yet.
    """
    is_narrow = any(weight.dtype.endswith("16") for weight in trial.weights)
    if is_narrow:
        return (2.0**-5,)
    return (2.0**-18, 2.0**-10, 2.0**-7) if reorders else (2.0**-18, 2.0**-10)


def noise_in(play: Play, trial: Trial, middle: Recording, stride: float) -> list[np.ndarray]:
    """For each weight, a sample of each step's rounding error. `middle` is the trial, played."""
    runs = {k: play(_nudged(trial, k * stride)) if k else middle for k in _FOURTH_DIFFERENCE}
    return [
        np.asarray(sum(factor * runs[k].moves(i) for k, factor in _FOURTH_DIFFERENCE.items()))
        for i in range(len(trial.weights))
    ]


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
