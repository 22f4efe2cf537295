"""Make a failing trial small enough to print."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator

from optconform.reference import SparseGradient

from ..analysis.comparison import Mismatch
from ..analysis.trial import Gradient, Trial, is_missing


def smaller_trials(trial: Trial, error: BaseException) -> Iterator[Trial]:
    """Smaller trials that may fail in the same way, smallest first."""
    mismatch = error if isinstance(error, Mismatch) else None
    if mismatch and mismatch.recording.trial is not trial:
        return
    variable, element = (mismatch.variable, mismatch.element) if mismatch else (0, [0])
    trial = replace(trial, steps=trial.steps[: mismatch.at.step + 1 if mismatch else 8])
    if trial.weights[variable].start.size and trial.weights[variable].shape:
        one_element = _narrowed(trial, variable, element, one_row=True)
        yield replace(one_element, steps=one_element.steps[-1:])
        yield one_element
        yield _narrowed(trial, variable, element, one_row=False)
    yield trial
    yield replace(trial, steps=trial.steps[:2])


def _narrowed(trial: Trial, variable: int, element: list[int], one_row: bool) -> Trial:
    row, column = element[0], tuple(slice(i, i + 1) for i in element[1:])
    part = (slice(row, row + 1) if one_row else slice(None), *column)

    def narrow(gradient: Gradient) -> Gradient:
        if not isinstance(gradient, SparseGradient):
            return gradient if is_missing(gradient) else gradient[part]
        kept = (gradient.indices == row) | (not one_row)
        return SparseGradient(
            gradient.indices[kept] - row * one_row, gradient.values[(kept, *column)]
        )

    weight = trial.weights[variable]
    weight = replace(weight, start=weight.start[part], zeroed=weight.zeroed[part])
    return replace(trial, weights=[weight], steps=[[narrow(s[variable])] for s in trial.steps])
