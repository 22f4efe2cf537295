"""Play a trial to a running optimizer, and record what it does."""

from __future__ import annotations

from optconform.conformance.harness.adapters.base import Run, Setup
from optconform.conformance.harness.trial import Recording


class Playback:
    def __init__(self, run: Run, setup: Setup, recording: Recording) -> None:
        self.run = run
        self.setup = setup
        self.recording = recording

    def advance(self, steps: int = 1, update_op: int = 0) -> Playback:
        trial, recording = self.recording.trial, self.recording
        for step in range(len(recording.after), len(recording.after) + steps):
            before = recording.next_start()
            if any(weight.zeroed.any() for weight in trial.weights):
                self.run.write(before)
            if self.setup.rate in ("variable", "callable", "assigned"):
                self.run.set_rate(float(trial.rule.learning_rate(step)))
            self.run.step(trial.steps[step], update_op)
            recording.before.append(before)
            recording.after.append(self.run.read())
        return self

    def finish(self) -> Recording:
        self.advance(len(self.recording.trial.steps) - len(self.recording.after))
        return self.recording
