"""Stop a recipe, resume it from its checkpoint, and hold it to its own unbroken run."""

from __future__ import annotations

import numpy as np

from optconform.analysis.errors import TargetError
from optconform.analysis.model import PARTS, sums

from .results import Cause
from .run import Moves, Run, shares_apart
from .tape import DECAY, RATE, Tape


def stops_in(steps: int) -> list[int]:
    """Within any warm-up, within a usual one, halfway, and after the usual drops of the rate."""
    early = min(7, steps // 2)
    later = [x for x in (steps // 100, steps // 2, steps * 19 // 20) if x >= early + 20]
    return [early, *later] if early else []


class Resuming:
    def __init__(self, run: Run, side: int, tolerance: np.ndarray, tape: Tape) -> None:
        self.run, self._side, self._tolerance, self._tape = run, side, tolerance, tape
        self.stops = stops_in(tape.steps)
        self.fault: Cause | None = None

    def advance(self, done: int, gradients: np.ndarray) -> Moves:
        """The unbroken run's next steps."""
        if done not in self.stops or self.fault:
            return self.run.advance(gradients)
        try:
            resumed = self.run.resumed(gradients)
        except TargetError as error:
            sentence = f"{self.run.letter} cannot be resumed: {str(error).splitlines()[0]}"
            self.fault = Cause.of(sentence, done + 1, range(len(PARTS)))
            return self.run.advance(gradients)
        unbroken = self.run.advance(gradients)
        rows = self._tape.at(done + np.arange(len(gradients)))[:, :, self._side]
        differs = shares_apart(resumed, unbroken, np.abs(rows[:, DECAY])) > self._tolerance
        differs &= np.isfinite(unbroken.after).all(axis=1, keepdims=True)
        if differs.any():
            weights = np.flatnonzero(differs.any(axis=0))
            sentence = self._sentence(done, resumed, unbroken, rows[:, RATE], weights[0])
            self.fault = Cause.of(sentence, done + 1 + differs.any(axis=1).argmax(), weights)
        return unbroken

    def _sentence(
        self, done: int, resumed: Moves, unbroken: Moves, rates: np.ndarray, weight: int
    ) -> str:
        ours, theirs = resumed.steps[:20], unbroken.steps[:20]
        taken = (rates[:20] * sums(ours * theirs) / sums(theirs * theirs))[:, weight]
        first = self._tape.at(np.arange(len(taken)), RATE, self._side, weight)
        # The first step may still have the rate that was saved with the optimizer.
        starts_again = len(taken) > 2 and any(
            np.allclose(taken[1:], opening, 0.01, 0) for opening in (first[1:], first[:-1])
        )
        letter, when = self.run.letter, f"when it is resumed after step {done:,}"
        if not starts_again or np.allclose(taken, rates[:20, weight], 1e-3, 0):
            return f"{letter} takes other steps than its unbroken run {when}"
        return f"{letter}'s {'warm-up' if first[-1] > first[0] else 'schedule'} starts again {when}"
