"""A trial in progress: play it to an optimizer step by step, and record what that does."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Callable, List, NamedTuple, Sequence

import numpy as np

from ..adapters.base import Adapter, Setup
from ..adapters.capabilities import Capability
from ..analysis.trial import Gradient, Recording, Trial

_SET_EACH_STEP = (
    Capability.RATE_AS_VARIABLE,
    Capability.RATE_AS_CALLABLE,
    Capability.RATE_ASSIGNED,
)
# In place of a step's number, for the seed with which an optimizer is built.
BIRTH = -1


class Call(NamedTuple):
    """Something that was done to a training, by the name of its adapter's method."""

    training: Training
    name: str
    arguments: tuple[Any, ...]


# All that was done to some trainings, in order, so that a script can do it again.
Journal = List[Call]


class Training:
    """`seed` sets the random generators from a step's number, so that equal steps draw alike."""

    def __init__(
        self,
        adapter: Callable[[], Adapter],
        trial: Trial,
        setup: Setup,
        seed: Callable[[int], None],
        journal: Journal,
        port: Any,
    ) -> None:
        self.port, self.setup, self.journal, self._seed = port, setup, journal, seed
        self.recording = Recording(trial, source=self)
        self._zeroes = any(np.count_nonzero(weight.zeroed) for weight in trial.weights)
        journal.append(Call(self, "start", ()))
        seed(BIRTH)
        self.adapter = adapter()

    def do(self, name: str, *arguments: Any) -> None:
        self.journal.append(Call(self, name, arguments))
        getattr(self.adapter, name)(*arguments)

    def step(self, number: int, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        self.journal.append(Call(self, "step", (number, gradients)))
        self._seed(number)
        self.adapter.step(gradients, update_op)

    def renew(self) -> Training:
        """Start the trial again, with a new optimizer on the same variables."""
        trial = self.recording.trial.starting_at(self.adapter.read())
        self._seed(BIRTH)
        self.do("renew")
        self.recording = replace(self.recording, trial=trial, before=[], after=[])
        return self

    def zeroed(self, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Set to zero those elements of the weights that start each step there."""
        if not self._zeroes:
            return list(values)
        before = [weight.with_zeros(x) for weight, x in zip(self.recording.trial.weights, values)]
        self.adapter.write(before)
        return before

    def advance(self, steps: int = 1, update_op: int = 0) -> Training:
        trial, recording = self.recording.trial, self.recording
        for step in range(len(recording.after), len(recording.after) + steps):
            before = self.zeroed(recording.latest)
            if self.setup.rate in _SET_EACH_STEP:
                self.do("set_rate", float(trial.settings.learning_rate(step)))
            self.step(step, trial.steps[step], update_op)
            recording.before.append(before)
            recording.after.append(self.adapter.read())
        return self

    def finish(self) -> Recording:
        self.advance(len(self.recording.trial.steps) - len(self.recording.after))
        return self.recording
