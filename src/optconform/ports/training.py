"""A trial in progress: play it to an optimizer step by step, and record what that does."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from ..adapters.base import Adapter, Setup
from ..adapters.capabilities import Capability
from ..analysis.trial import Recording

_SET_EACH_STEP = (
    Capability.RATE_AS_VARIABLE,
    Capability.RATE_AS_CALLABLE,
    Capability.RATE_ASSIGNED,
)


class Training:
    def __init__(self, adapter: Adapter, setup: Setup, recording: Recording) -> None:
        self.adapter = adapter
        self.setup = setup
        self.recording = recording

    def zeroed(self, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Set to zero those elements of the weights that start each step there."""
        weights = self.recording.trial.weights
        before = [np.where(weight.zeroed, 0.0, x) for weight, x in zip(weights, values)]
        if any(weight.zeroed.any() for weight in weights):
            self.adapter.write(before)
        return before

    def advance(self, steps: int = 1, update_op: int = 0) -> Training:
        trial, recording = self.recording.trial, self.recording
        for step in range(len(recording.after), len(recording.after) + steps):
            before = self.zeroed(recording.next_start())
            if self.setup.rate in _SET_EACH_STEP:
                self.adapter.set_rate(float(trial.settings.learning_rate(step)))
            self.adapter.step(trial.steps[step], update_op)
            recording.before.append(before)
            recording.after.append(self.adapter.read())
        return self

    def finish(self) -> Recording:
        self.advance(len(self.recording.trial.steps) - len(self.recording.after))
        return self.recording
