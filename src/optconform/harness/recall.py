"""Keep the runs of twins, because cases with equal inputs ask for the same ones."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable

from ..analysis.fingerprints import Fingerprint
from ..analysis.recent import Recent
from ..analysis.trial import Recording, Trial
from ..ports.port import Port

# Plays a trial to a port, with nothing around the steps.
Plainly = Callable[[Port, Trial], Recording]

_RUNS: Recent[Recording] = Recent(128)
# A larger run has a case to itself.
_MOST_NUMBERS = 3000


class Recalled:
    """A twin that plays each trial once. `terms` are all else that its steps depend on."""

    def __init__(self, twin: Plainly, *terms: object) -> None:
        self.twin, self._terms = twin, terms

    def __call__(self, port: Port, trial: Trial) -> Recording:
        if len(trial.steps) * sum(weight.start.size for weight in trial.weights) > _MOST_NUMBERS:
            return self.twin(port, trial)
        key = Fingerprint(port, trial, self._terms)
        # Its source would keep an optimizer alive, with all of its graphs.
        return _RUNS.get(key, lambda: replace(self.twin(port, trial), source=None))


def afresh(twin: Plainly) -> Plainly:
    """To see whether a run repeats, and to have the source that a script is written from."""
    return twin.twin if isinstance(twin, Recalled) else twin
