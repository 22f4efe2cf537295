"""Reach late steps, and find the state that counts them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..analysis.comparison import rests
from ..analysis.errors import NotRun, SkipKind, Violation
from ..analysis.trial import Trial, zeros_like
from ..ports.training import Training
from .case import Case

# Enough to tell a count from a power.
_WATCHED_STEPS = 3


def after_idling(case: Case, trial: Trial, steps: int) -> Training:
    """Start a trial after many steps with zero weights and zero gradients."""
    training = _start(case, trial, steps)
    _idle(training, steps)
    return training


def after_fast_forward(case: Case, trial: Trial, steps: int) -> Training:
    """Start a trial with the counters and powers set to what they are after `steps` steps."""
    skipped = steps - _WATCHED_STEPS
    training = _start(case, replace(trial, skipped_steps=skipped), _WATCHED_STEPS)
    clocks = _watch(case, training)
    if not clocks:
        raise NotRun(SkipKind.SUITE, "fast-forward a port that shows no step count")
    for position, (first, second, third) in clocks.items():
        if np.all(second - first == third - second):
            late = third + skipped * (third - second)
        elif np.all((third > 0) & (third < second) & (second < first)):
            late = 0 * third
        else:
            raise NotRun(SkipKind.SUITE, "fast-forward a port that keeps time in its own way")
        with np.errstate(all="ignore"):
            training.adapter.set_state(position, late)
        held = training.adapter.state()[position]
        if not np.array_equal(held, late):
            raise Violation(f"the step count cannot hold {late.max():g}: it reads {held.max():g}")
    return training


def readings(case: Case, trial: Trial) -> list[float]:
    """What the counters and powers read after three steps."""
    clocks = _watch(case, _start(case, trial, _WATCHED_STEPS))
    if not clocks:
        raise NotRun(SkipKind.SUITE, "watch a port that shows no step count")
    return sorted({float(x) for values in clocks.values() for x in np.ravel(values[-1])})


def _start(case: Case, trial: Trial, idle_steps: int) -> Training:
    at_zero = trial.starting_at([0 * weight.start for weight in trial.weights])
    return case.start(replace(at_zero, idle_steps=idle_steps))


def _idle(training: Training, steps: int) -> None:
    zeros = list(map(zeros_like, training.recording.trial.steps[0]))
    for _ in range(steps):
        training.adapter.step(zeros)


def _watch(case: Case, training: Training) -> dict[int, list[np.ndarray]]:
    """Idle, and give the values of each clock by its position in the state."""
    states = []
    for _ in range(_WATCHED_STEPS):
        _idle(training, 1)
        states.append(training.adapter.state())
    # Where the rule's own slots move while it idles, only a single number can be a clock.
    slots_rest = rests(case.reference.rule_for(training.recording.trial))
    return {
        position: list(values)
        for position, values in enumerate(zip(*states))
        if _moves(values[0], values[-1]) and (slots_rest or values[0].size == 1)
    }


def _moves(first: np.ndarray, last: np.ndarray) -> bool:
    """A port may note a ratio of norms, which is NaN while it idles, and so equals nothing."""
    return not np.array_equal(first, last) and not np.isnan(last).any()
