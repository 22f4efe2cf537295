"""Tell a port that refuses what its API does not promise from one that breaks down.

A refusal is known by its time, and not by its type or its words: the constructor raises, or the
plainest first step does, before a weight has changed.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, Sequence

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


class Refusal(NamedTuple):
    # How the case ends if the port did refuse: as not offered, or else with a hazard.
    ending: NotRun | Problem | None = None
    # The plainest first step raises too, but a weight has changed by then.
    is_too_late: bool = False


def refusal(port: Port, conditions: Conditions, trial: Trial, setup: Setup) -> Refusal:
    """Whether a port that raised in this trial was refusing it."""
    asked = [need for need in conditions.needs if need in port.api.unpromised]
    if Capability.DENSE in asked and not port.takes_only_sparse:
        asked.remove(Capability.DENSE)
    optional = bool(asked) or port.is_chosen_by_arguments(setup.mode)
    optional = optional or conditions.dtype in port.api.unpromised_dtypes
    # No API promises an option or a range of values, but only a constructor can refuse those.
    has_own_values = conditions.hyperparameters or _has_other_numbers(trial, port)
    if not (optional or has_own_values or conditions.options):
        return Refusal()
    promised = {name: None for name in ("rate", "through") if getattr(setup, name) not in asked}
    setup = replace(setup, groups=(), **promised)  # type: ignore[arg-type]
    path = Path.DENSE if Capability.DENSE in asked else conditions.path
    # A layout or a complex view means something only for the trial's own shapes.
    shapes = [w.shape for w in trial.weights] if setup.layout or setup.through else [(8, 4)]
    plain = Inputs(trial.rule, conditions.dtype, path, "refusal").trial(shapes, steps=1)
    try:
        with port.start(Recording(plain), setup) as training:
            return _refusal_of_first_step(training) if optional else Refusal()
    except PortError as raised:
        return _not_offered(raised)


def _has_other_numbers(trial: Trial, port: Port) -> bool:
    """Than those with which the port is known to be built. A rule's defaults may be such."""
    pairs = [(getattr(trial.rule, name), getattr(port.rule, name)) for name in port.defaults]
    return any(isinstance(value, float) and value != usual for value, usual in pairs)


def _not_offered(raised: PortError) -> Refusal:
    return Refusal(NotRun(SkipKind.NOT_OFFERED, blame.one_line(raised.error)))


def _refusal_of_first_step(training: Training) -> Refusal:
    adapter, weights = training.adapter, training.recording.next_start()
    known = [*weights, *adapter.state()]
    try:
        training.advance()
    except PortError as raised:
        if not all(map(np.array_equal, weights, adapter.read())):
            return Refusal(is_too_late=True)
        if all(_is_untouched(piece, known) for piece in adapter.state()):
            return _not_offered(raised)
        hazard = replace(
            blame.problem_of(raised),
            headline="a refused step has already changed the slots",
            remedy="look at every gradient before any slot is written",
        )
        return Refusal(hazard)
    return Refusal()


def _is_untouched(piece: np.ndarray, known: Sequence[np.ndarray]) -> bool:
    """A port may create its state before it refuses: constants, or copies of the weights."""
    return len(np.unique(piece)) <= 1 or any(np.array_equal(piece, other) for other in known)
