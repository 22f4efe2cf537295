"""Measure how far rounding alone moves an optimizer's steps.

The method is that of Moré and Wild, "Estimating computational noise" (2011). Five runs have their
inputs moved along one line, in equal strides. Their fourth difference cancels all that is smooth.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from optconform.reference.fields import hyperparameters_of, with_values
from optconform.reference.precision import FORMATS

from ..trial import Recording, Trial, kind_of, with_numbers
from .sameness import LEAST_DIFFERENCE, NOISES, ROUNDED_BETA, STRIDES

Recorder = Callable[[Trial], Recording]
# The five runs, by how many strides their inputs are moved.
NUDGES = (-2, -1, 0, 1, 2)


def fourth_difference(runs: Sequence[np.ndarray]) -> np.ndarray:
    """Return the noise in five runs at the `NUDGES`, scaled to that of a single run."""
    return np.asarray(np.diff(runs, 4, axis=0)[0] / np.sqrt(70))


def rounding_noise(record: Recorder, trial: Trial, stride: float) -> list[np.ndarray]:
    """Return a sample of each weight's rounding error at each step."""
    runs = [record(nudged(trial, k * stride)) for k in NUDGES]
    return [fourth_difference([run.moves(i) for run in runs]) for i in range(len(trial.weights))]


def typical_noise(record: Recorder, trial: Trial) -> dict[str, float]:
    """Return a typical element's rounding error as a share of its step, by the kind of weight.

    It is zero unless the optimizer computes in fewer bits than its weights have, as Muon does. On
    a tiny matrix, or where one element outweighs the rest, no nudge changes how that rounds. So
    this is measured once, on an ordinary float32 `trial`, and holds for every other.
    """
    plain, shares = record(trial), {}
    for i, noise in enumerate(rounding_noise(record, trial, STRIDES[1])):
        weights = np.array([step[i] for step in plain.after])
        beyond = np.maximum(np.abs(noise) - 2 * FORMATS["float32"].error(weights), 0)
        share = np.median(beyond) / np.median(np.abs(plain.moves(i)))
        shares[kind_of(trial.weights[i].shape)] = float(share) if np.isfinite(share) else 0.0
    return shares


def constant_rounding(narrow: Recording, wide: Recording) -> Iterator[np.ndarray]:
    """Yield how far each weight's steps are from those of the same code in float64.

    This shows the rounding of constants that no input reaches, such as a β that is no argument. A
    wrong formula is wrong in float64 too, and so adds nothing. Nor does a step that is further off
    than a float32 scalar can explain, for that is a fault of one dtype.
    """
    for i in range(len(wide.trial.weights)):
        gaps, ends = narrow.moves(i) - wide.moves(i), np.array([step[i] for step in wide.after])
        # β is rounded, and so is its power.
        most = 2 * ROUNDED_BETA * np.abs(wide.moves(i)) + FORMATS["float32"].error(ends)
        yield np.array(
            [
                x if np.linalg.norm(x) <= np.linalg.norm(y) else np.zeros_like(y)
                for x, y in zip(gaps, most)
            ]
        )


def nudged(trial: Trial, by: float) -> Trial:
    """Move each input by up to a share `by` of itself, so that zeros and signs stay."""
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


def allowed_share(runs: Sequence[np.ndarray], size: Callable[[Any], Any]) -> np.ndarray:
    """Return the share of a step that `compare` allows, from five runs at the `NUDGES`.

    `size` turns a run into one figure for each step and weight.
    """
    noise = typical(size(fourth_difference(runs)) / size(runs[2]))
    return np.asarray(np.fmax(LEAST_DIFFERENCE, NOISES * noise))


def typical(by_step: np.ndarray) -> np.ndarray:
    """Return each column's median over its finite entries. A step of zero gives none."""
    telling = (steps[np.isfinite(steps)] for steps in by_step.T)
    return np.array([np.median(steps) if steps.size else np.nan for steps in telling])
