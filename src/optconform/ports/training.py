"""A trial in progress: play it to an optimizer step by step, and record what that does."""

from __future__ import annotations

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

    def advance(self, steps: int = 1, update_op: int = 0) -> Training:
        trial, recording = self.recording.trial, self.recording
        for step in range(len(recording.after), len(recording.after) + steps):
            before = recording.next_start()
            if any(weight.zeroed.any() for weight in trial.weights):
                self.adapter.write(before)
            if self.setup.rate in _SET_EACH_STEP:
                self.adapter.set_rate(float(trial.rule.learning_rate(step)))
            self.adapter.step(trial.steps[step], update_op)
            recording.before.append(before)
            recording.after.append(self.adapter.read())
        return self

    def finish(self) -> Recording:
        self.advance(len(self.recording.trial.steps) - len(self.recording.after))
        return self.recording
