"""Find a port that rounds its 16-bit weights at random, and hold it to the exact value."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

import numpy as np

from optconform.reference.fields import with_values
from optconform.reference.precision import FORMATS
from optconform.reference.settings import Settings

from ..adapters.base import Setup
from ..adapters.calls import PortError
from ..analysis import rounding
from ..analysis.errors import NotRun, SkipKind
from ..analysis.oracles import ByRule
from ..analysis.rules import shape_for
from ..analysis.trial import Trial, Weight
from ..ports.port import Port
from ..ports.probing import claim_of, storage_of
from .case import Case

# Its neighbours are evenly spaced, far to both sides.
_START, _GRADIENT, _STEPS = 1.75, 0.5, 5
# In units of the last place. Rounding to nearest loses either term, and their sum too.
_UPDATE, _DECAY = 0.3, 0.15
# Two weights, which may share their noise, with 65,536 elements in all.
_MANY, _FEW = [(128, 256)] * 2, [(8, 16)]
_LONG_RUN, _STALL = 2000, 0.1


def _with_decay(port: Port) -> Port:
    return port.having([option for option in port.offer.optional if option.name == "weight_decay"])


def _trial(settings: Settings, dtype: str, shapes: Sequence[tuple[int, ...]]) -> Trial:
    shapes = [shape_for(settings, shape) for shape in shapes]
    weights = [
        Weight(f"layer_{i}/kernel", dtype, np.full(shape, _START), np.zeros(shape, bool))
        for i, shape in enumerate(shapes)
    ]
    gradients = [np.full(shape, _GRADIENT) for shape in shapes]
    return Trial(settings, weights, [gradients] * (_STEPS + settings.quiet_steps))


def _moves(case: Case, port: Port, trial: Trial) -> np.ndarray:
    """By step and element, in units of the case's last place."""
    recording = port.record(trial, Setup(case.mode))
    moves = [recording.moves(i).reshape(len(trial.steps), -1) for i in range(len(trial.weights))]
    return np.asarray(np.hstack(moves) / _last_place(case))


def _exact(case: Case, port: Port, trial: Trial) -> np.ndarray:
    """As `_moves`, but by the port's rule, or else by its own float32 run."""
    if not port.rule_name:
        weights = [replace(weight, dtype="float32") for weight in trial.weights]
        return _moves(case, port, replace(trial, weights=weights))
    moves = ByRule(claim_of(port)).exact_moves(trial).reshape(len(trial.steps), -1)
    return np.asarray(moves / _last_place(case))


def _last_place(case: Case) -> float:
    return 2.0 ** (1 - FORMATS[case.dtype].digits)


def _revealing(case: Case, port: Port) -> Settings:
    """Settings at which each term of a step is a fair share of the last place."""
    has_decay = isinstance(vars(port.settings).get("weight_decay"), float)
    has_decay = has_decay and "weight_decay" not in port.not_offered
    usual = with_values(
        port.settings, **{**port.working_defaults, **({"weight_decay": 0.0} if has_decay else {})}
    )
    longest = np.abs(_exact(case, port, _trial(usual, case.dtype, _FEW))).max()
    if "learning_rate" in port.not_offered or not 0 < longest < np.inf:
        raise NotRun(SkipKind.SUITE, "set the length of its steps, to see how they are rounded")
    rate = float(usual.learning_rate * _UPDATE / longest)
    decay = _DECAY * _last_place(case) / (rate * _START)
    return with_values(usual, learning_rate=rate, **({"weight_decay": decay} if has_decay else {}))


def require_random_rounding(case: Case) -> Settings:
    """Skips the case unless steps of less than half a place move only some of the weights."""
    port, key = _with_decay(case.port), ("rounds at random", case.mode, case.dtype)
    if key not in port.known:
        try:
            settings = _revealing(case, port)
            port.known[key] = settings if _rounds_at_random(case, port, settings) else None
        except PortError:
            # The other checks report whatever this was.
            port.known[key] = None
    found: Settings | None = port.known[key]
    if not found:
        raise NotRun(SkipKind.NOT_OFFERED, "stochastic rounding")
    return found


def _rounds_at_random(case: Case, port: Port, settings: Settings) -> bool:
    def varies(dtype: str) -> bool:
        trial = _trial(settings, dtype, _FEW)
        moves = _moves(case, port, trial)
        if not moves.any() or not np.isfinite(moves).all():
            return False
        # If one draw serves all elements, only another seed shows it.
        others = (_moves(case, port, replace(trial, seed=seed)) for seed in (1, 2, 3))
        return bool(np.ptp(moves, axis=1).max() > 0.01) or any((x != moves).any() for x in others)

    # Master weights move the shown ones now and then, and some optimizers add noise of their own.
    if port.rule_name:
        return varies(case.dtype) and not storage_of(port, case.dtype).remembers_weights
    return varies(case.dtype) and not varies("float32")


def assert_fair(case: Case) -> None:
    port, settings = _with_decay(case.port), require_random_rounding(case)
    trial = _trial(settings, case.dtype, _MANY)
    moves, exact = _moves(case, port, trial), _exact(case, port, trial)
    if np.ptp(exact, axis=1).max() > 0.001 or np.abs(exact).max() > 1:
        raise NotRun(SkipKind.SUITE, "give equal elements small and equal steps")
    means, unit = exact.mean(axis=1), FORMATS[case.dtype].unit
    if not port.rule_name and not rounding.are_neighbours(moves, means, unit).all():
        # It may round a second copy of the weights too, which the float32 run cannot know.
        moves, means = moves[:1], means[:1]
    rounding.require_fair(moves, means, unit)


def note_stalling_moments(case: Case) -> None:
    require_random_rounding(case)
    port = case.port
    trial = _trial(with_values(port.settings, **port.working_defaults), case.dtype, _FEW)
    # From zero, a step shows in full.
    weights = [replace(weight, zeroed=~weight.zeroed) for weight in trial.weights]
    trial = replace(trial, weights=weights, steps=[trial.steps[0]] * _LONG_RUN)
    lengths = [run(case, port, trial)[_LONG_RUN * 3 // 4 :].mean() for run in (_moves, _exact)]
    if abs(lengths[0] - lengths[1]) > _STALL * abs(lengths[1]):
        case.note_hazard(
            f"under a steady gradient, steps {_LONG_RUN * 3 // 4:,} to {_LONG_RUN:,} are "
            f"{lengths[0] / lengths[1]:.3g} times as long as they should be",
            case.plan.check.headline,
            "keep the moments in float32, or round them at random too",
        )
