"""Tell a port that refuses what its API does not promise from one that breaks down.

A port refuses if its constructor raises, or the plainest first step does. The type and the words of
the error do not count.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Sequence

import numpy as np

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Capability
from ..analysis.errors import NotRun, SkipKind, Violation
from ..analysis.fingerprints import Fingerprint
from ..analysis.inputs import Inputs
from ..analysis.results import Problem
from ..analysis.trial import Path, Trial
from . import blame
from .conditions import Conditions
from .port import Port
from .probing import runs_in, takes_only_sparse
from .training import Training


def refusal(conditions: Conditions, trial: Trial, setup: Setup) -> NotRun | Problem | None:
    """How the case ends if the port was refusing it: as not offered, or else with a hazard."""
    port = conditions.port
    asked = [need for need in conditions.needs if need in port.api.unpromised]
    if Capability.DENSE in asked and not takes_only_sparse(port):
        asked.remove(Capability.DENSE)
    optional = bool(asked) or port.is_chosen_by_arguments(setup.mode)
    optional = optional or conditions.dtype in port.api.unpromised_dtypes
    # No API promises an option or a range of values, but only a constructor can refuse those.
    if not (optional or port.options or _has_other_values(trial, port)):
        return None
    rate = setup.rate if setup.rate in asked else None
    setup = replace(setup, groups=(), rate=rate, through=setup.through & set(asked))
    path = Path.DENSE if Capability.DENSE in asked else conditions.path
    # A layout or a complex view means something only for the trial's own shapes.
    shapes = [w.shape for w in trial.weights] if setup.layout or setup.through else [(8, 4)]
    key = Fingerprint(trial.settings, conditions.dtype, path, shapes, optional, setup)
    if key not in port.known:
        plain = Inputs(trial.settings, conditions.dtype, path, "refusal").trial(shapes, steps=1)
        port.known[key] = _refusal_of(port, plain, setup, optional)
    refused: NotRun | Problem | None = port.known[key]
    return refused


def _refusal_of(port: Port, plain: Trial, setup: Setup, optional: bool) -> NotRun | Problem | None:
    try:
        with port.start(plain, setup) as training:
            return _refusal_of_first_step(training) if optional else None
    except PortError as raised:
        return _not_offered(raised)


def refusal_of_the_cpu(port: Port) -> NotRun | None:
    """For a port that takes no step here in any mode, and says that it wants a device."""
    plain = port.having(())
    if port.hardware.device or runs_in(plain, "float32"):
        return None
    if SkipKind.OTHER_DEVICE not in plain.known:
        plain.known[SkipKind.OTHER_DEVICE] = None
        trial = Inputs(plain.settings, "float32", Path.DENSE, "refusal").trial(steps=1)
        with contextlib.suppress(NotRun, Violation):
            try:
                plain.record(trial, Setup(plain.api.usual_mode))
            except PortError as raised:
                why = port.hardware.wanted_by(raised) and port.hardware.refusal(raised)
                plain.known[SkipKind.OTHER_DEVICE] = why and NotRun(SkipKind.OTHER_DEVICE, why)
    refused: NotRun | None = plain.known[SkipKind.OTHER_DEVICE]
    return refused


def _has_other_values(trial: Trial, port: Port) -> bool:
    """Than those with which the port is known to be built. Changing rates are the API's affair."""
    changed = {n: x for n, x in vars(trial.settings).items() if x != getattr(port.settings, n)}
    is_promised = callable(changed.get("learning_rate")) or "lr_multiplier" in changed
    return bool(changed) and not is_promised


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
