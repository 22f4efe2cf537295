"""Tell a port that refuses what its API does not promise from one that breaks down."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability
from ..analysis.errors import NotRun, SkipKind
from ..analysis.inputs import Inputs
from ..analysis.trial import Path, Recording, Trial
from .blame import one_line
from .conditions import Conditions
from .port import Port


def refusal(port: Port, conditions: Conditions, trial: Trial, setup: Setup) -> NotRun | None:
    """A refusal is known by its time: the plainest first step raises, and has changed nothing."""
    if conditions.hyperparameters:
        # No API promises a range of values, but only a constructor can refuse one.
        raised = _raised_at_once(port, replace(trial, steps=trial.steps[:1]), setup, steps=0)
        if raised:
            return NotRun(SkipKind.NOT_OFFERED, one_line(raised.error))
    asked = [need for need in conditions.needs if need in port.api.unpromised]
    if Capability.DENSE in asked and not _takes_only_sparse(port):
        asked.remove(Capability.DENSE)
    if not asked and not any(setup.mode.arguments.values()):
        return None
    path = Path.DENSE if Capability.DENSE in asked else conditions.path
    plain = Inputs(trial.rule, conditions.dtype, path, "refusal").trial(steps=1)
    raised = _raised_at_once(port, plain, setup)
    return NotRun(SkipKind.NOT_OFFERED, one_line(raised.error)) if raised else None


def _takes_only_sparse(port: Port) -> bool:
    recording = port.variants.probe("dense")
    return bool(recording and "sparse" in recording.trial.shows)


def _raised_at_once(port: Port, trial: Trial, setup: Setup, steps: int = 1) -> PortError | None:
    recording = Recording(trial)
    try:
        with port.start(recording, setup) as training:
            try:
                training.advance(steps)
            except PortError:
                if all(map(np.array_equal, recording.next_start(), training.adapter.read())):
                    raise
    except PortError as raised:
        return raised
    return None
