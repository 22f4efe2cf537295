"""Reach late steps. Under zero gradients, the only state that changes is what counts steps."""

from __future__ import annotations

import numpy as np

from optconform.conformance.harness.outcomes import NotRun, Violation
from optconform.conformance.harness.playback import Playback
from optconform.reference import SparseGradient


def idle(playback: Playback, steps: int) -> None:
    zeros = [
        SparseGradient(g.indices, 0 * g.values) if isinstance(g, SparseGradient) else 0 * g
        for g in playback.recording.trial.steps[0]
    ]
    for _ in range(steps):
        playback.run.step(zeros)


def watch_clocks(playback: Playback) -> dict[int, list[np.ndarray]]:
    """Idle for three steps. For each piece of state that changed, its three values."""
    states = []
    for _ in range(3):
        idle(playback, 1)
        states.append(playback.run.state())
    return {
        position: list(values)
        for position, values in enumerate(zip(*states))
        if not np.array_equal(values[0], values[-1])
    }


def fast_forward(playback: Playback) -> None:
    """Set counters and powers to what they would be after the trial's many idle steps."""
    steps = playback.recording.trial.idle_steps
    clocks = watch_clocks(playback)
    if not clocks:
        raise NotRun("the driver cannot fast-forward: the port lists no step count")
    for position, (first, second, third) in clocks.items():
        if np.all(second - first == third - second):
            late = third + (steps - 3) * (third - second)
        elif np.all((third > 0) & (third < second) & (second < first)):
            late = 0 * third
        else:
            raise NotRun("the driver cannot fast-forward: the port keeps time in its own way")
        with np.errstate(all="ignore"):
            playback.run.set_state(position, late)
        held = playback.run.state()[position]
        if not np.array_equal(held, late):
            raise Violation(f"the step count cannot hold {late.max():g}: it reads {held.max():g}")
