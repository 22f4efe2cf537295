"""Tell a port that refuses what its API does not promise from one that breaks down.

A port refuses if its constructor raises, or the plainest first step does. The type and the words of
the error do not count.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

import numpy as np

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability
from ..analysis.errors import NotRun, SkipKind
from ..analysis.inputs import Inputs
from ..analysis.results import Problem
from ..analysis.trial import Path, Recording, Trial
from . import blame
from .conditions import Conditions
from .port import Port
from .training import Training


def refusal(
    port: Port, conditions: Conditions, trial: Trial, setup: Setup
) -> NotRun | Problem | None:
    """How the case ends if the port was refusing it: as not offered, or else with a hazard."""
    asked = [need for need in conditions.needs if need in port.api.unpromised]
    if Capability.DENSE in asked and not port.takes_only_sparse:
        asked.remove(Capability.DENSE)
    optional = bool(asked) or port.is_chosen_by_arguments(setup.mode)
    optional = optional or conditions.dtype in port.api.unpromised_dtypes
    # No API promises an option or a range of values, but only a constructor can refuse those.
    has_own_values = conditions.hyperparameters or _has_other_numbers(trial, port)
    if not (optional or has_own_values or conditions.options):
        return None
    promised = {name: None for name in ("rate", "through") if getattr(setup, name) not in asked}
    setup = replace(setup, groups=(), **promised)  # type: ignore[arg-type]
    path = Path.DENSE if Capability.DENSE in asked else conditions.path
    # A layout or a complex view means something only for the trial's own shapes.
    shapes = [w.shape for w in trial.weights] if setup.layout or setup.through else [(8, 4)]
    plain = Inputs(trial.rule, conditions.dtype, path, "refusal").trial(shapes, steps=1)
    try:
        with port.start(Recording(plain), setup) as training:
            return _refusal_of_first_step(training) if optional else None
    except PortError as raised:
        return _not_offered(raised)


def _has_other_numbers(trial: Trial, port: Port) -> bool:
    """Than those with which the port is known to be built. A rule's defaults may be such."""
    pairs = [(getattr(trial.rule, name), getattr(port.rule, name)) for name in port.defaults]
    return any(isinstance(value, float) and value != usual for value, usual in pairs)


def _not_offered(raised: PortError) -> NotRun:
    return NotRun(SkipKind.NOT_OFFERED, blame.one_line(raised.error))


def _refusal_of_first_step(training: Training) -> NotRun | Problem | None:
    adapter, weights = training.adapter, training.recording.next_start()
    known = [*weights, *adapter.state()]
    try:
        training.advance()
    except PortError as raised:
        has_moved = not all(map(np.array_equal, weights, adapter.read()))
        if not has_moved and all(_is_untouched(piece, known) for piece in adapter.state()):
            return _not_offered(raised)
        what = "a weight" if has_moved else "the slots"
        return replace(
            blame.problem_of(raised),
            headline=f"a refused step has already changed {what}",
            remedy="look at every gradient before any weight or slot is written",
        )
    return None


def _is_untouched(piece: np.ndarray, known: Sequence[np.ndarray]) -> bool:
    """A port may create its state before it refuses: constants, or copies of the weights."""
    return len(np.unique(piece)) <= 1 or any(np.array_equal(piece, other) for other in known)
