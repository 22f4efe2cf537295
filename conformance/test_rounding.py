"""16-bit weights that are rounded at random. Other optimizers do not offer these checks.

Steps are measured in units of the last place. Each limit follows from Hoeffding's inequality.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any, Sequence

import numpy as np

from optconform.harness import (
    FORMATS,
    Basis,
    Case,
    Failure,
    Inconclusive,
    Port,
    Setup,
    Trial,
    Weight,
    check,
    exact_moves,
    needs,
    require,
    shape_for,
    storage_of,
    variants_for,
    with_values,
)

from .test_few_bits import DENSE, working_defaults

# Its neighbours are evenly spaced, far to both sides.
START = 1.75
# Rounding to nearest loses either term of a step, and their sum too.
UPDATE, DECAY = 0.3, 0.15
# Two weights, which may share their noise, with 65,536 elements in all.
MANY, FEW = [(128, 256)] * 2, [(8, 16)]
# How often a correct optimizer fails one of these tests.
FALSE_ALARMS = 1e-9
# A step that is computed in 16 bits is off by up to so many roundings, which all elements share.
ROUNDINGS = 8


def _trial(settings: Any, dtype: str, shapes: Sequence[tuple[int, ...]]) -> Trial:
    """Make a trial in which all elements have the same weight and the same steady gradient."""
    ones = [np.ones(shape_for(settings, shape)) for shape in shapes]
    weights = [Weight(f"layer_{i}/kernel", dtype, START * x, x == 0) for i, x in enumerate(ones)]
    return Trial(settings, weights, [[x / 2 for x in ones]] * (5 + settings.quiet_steps))


def _moves(case: Case, port: Port, trial: Trial) -> np.ndarray:
    """Return the optimizer's steps, by step and element."""
    recording = port.record(trial, Setup(case.mode))
    moves = [recording.moves(i).reshape(len(trial.steps), -1) for i in range(len(trial.weights))]
    return np.asarray(np.hstack(moves) * 2.0 ** (FORMATS[case.dtype].digits - 1))


def _exact(case: Case, port: Port, trial: Trial) -> np.ndarray:
    """Return the steps of its rule, or else of its own float32 run."""
    if not port.rule_name:
        return _moves(case, port, trial.in_dtype("float32"))
    moves = exact_moves(trial, variants_for(port).rule_for(trial)).reshape(len(trial.steps), -1)
    return np.asarray(moves * 2.0 ** (FORMATS[case.dtype].digits - 1))


def _rounding_at_random(case: Case) -> tuple[Port, Any]:
    """Return the port with its decay, and settings at which a step is a fraction of a place.

    The case is not offered unless such a step moves only some of the weights.
    """
    port = case.port.having([x for x in case.port.offer.optional if x.name == "weight_decay"])
    has_decay = (
        isinstance(vars(port.settings).get("weight_decay"), float)
        and "weight_decay" not in port.not_offered
    )
    usual = with_values(
        port.settings, **{**working_defaults(port), **({"weight_decay": 0.0} if has_decay else {})}
    )
    longest = np.abs(_exact(case, port, _trial(usual, case.dtype, FEW))).max()
    needs(
        "learning_rate" not in port.not_offered and 0 < longest < np.inf,
        "steps of a chosen length, to see their rounding",
    )
    rate = float(usual.learning_rate * UPDATE / longest)
    decay = (
        {"weight_decay": DECAY * 2.0 ** (1 - FORMATS[case.dtype].digits) / (rate * START)}
        if has_decay
        else {}
    )
    settings = with_values(usual, learning_rate=rate, **decay)

    def varies(dtype: str) -> bool:
        trial = _trial(settings, dtype, FEW)
        # Other checks report an optimizer that cannot run at its defaults in this dtype.
        needs(port.try_record(trial, Setup(case.mode)), f"a step at its defaults in {dtype}")
        moves = _moves(case, port, trial)
        # If one draw serves all elements, only another seed shows it.
        others = (_moves(case, port, replace(trial, seed=seed)) for seed in (1, 2, 3))
        is_sound = moves.any() and np.isfinite(moves).all()
        return bool(
            is_sound
            and (np.ptp(moves, axis=1).max() > 0.01 or any((x != moves).any() for x in others))
        )

    # Master weights move the shown ones now and then, and some optimizers add noise of their own.
    is_random = varies(case.dtype) and not (
        storage_of(case.port, case.dtype)[0] if port.rule_name else varies("float32")
    )
    needs(is_random, "stochastic rounding")
    return port, settings


def _limit(draws: float, tests: int) -> float:
    """Return how far the mean of independent numbers may stray, if each lies in a range of 1."""
    return math.sqrt(math.log(2 * tests / FALSE_ALARMS) / (2 * draws))


def _are_neighbours(moves: np.ndarray, exact: np.ndarray, unit: float) -> np.ndarray:
    """Return, for each step, whether every weight lands beside the exact value."""
    return np.asarray(
        np.abs(moves - exact[:, None]).max(axis=1) < 1 + ROUNDINGS * unit * np.abs(exact)
    )


def assert_fair(moves: np.ndarray, exact: np.ndarray, unit: float) -> None:
    """Assert that each weight lands on a neighbour, by its own draw, and that the mean is exact."""
    for bad in np.flatnonzero(~_are_neighbours(moves, exact, unit)):
        worst = moves[bad, np.abs(moves[bad] - exact[bad]).argmax()]
        raise Failure(
            f"a weight lands on no neighbour of the exact value: at step {bad + 1} it moved "
            f"{worst:.3g} units in the last place, for {exact[bad]:.3g}"
        )
    (steps, count), noise = moves.shape, moves - moves.mean(axis=1, keepdims=True)
    is_spread = noise[np.abs(exact).argmax()].any() or np.abs(exact).max() <= _limit(count, 1)
    require(is_spread, "the noise is shared: all elements round the same way")
    # The products at one distance fall into three sets, each of independent ones.
    alike = np.abs(
        np.fft.irfft(np.abs(np.fft.rfft(noise)) ** 2, count)[:, 1 : count // 2 + 1] / count
    ).max(axis=0)
    distance = 1 + int((alike > 0.9 * alike.max()).argmax())
    require(
        alike.max() <= _limit(count / 3, 3 * count * steps),
        f"the noise is shared between elements that lie {distance:,} apart",
    )
    for first, second in itertools.combinations(range(steps), 2):
        # An optimizer that makes up for its last rounding has products below zero, and is right.
        is_fresh = np.mean(noise[first] * noise[second]) <= _limit(count, steps**2)
        require(is_fresh, f"the noise of step {first + 1} is repeated at step {second + 1}")
    for step, (own, wanted) in enumerate(zip(moves, exact), 1):
        limit = _limit(count, steps) + ROUNDINGS * unit * abs(wanted)
        require(
            abs(own.mean() - wanted) <= limit,
            f"the mean is not the exact value: at step {step} it moved {own.mean():.3f} units "
            f"in the last place, expected {wanted:.3f} ± {limit:.2g}",
        )


@check("its random rounding is unfair", dtypes=["bfloat16", "float16"], basis=Basis.LAW, **DENSE)
def test_stochastic_rounding(case: Case) -> None:
    """Each weight lands on a neighbour of the exact value, which is their mean, by its own draw."""
    port, settings = _rounding_at_random(case)
    trial, unit = _trial(settings, case.dtype, MANY), FORMATS[case.dtype].unit
    moves, exact = _moves(case, port, trial), _exact(case, port, trial)
    if np.ptp(exact, axis=1).max() > 0.001 or np.abs(exact).max() > 1:
        raise Inconclusive("equal elements get no small and equal steps")
    means = exact.mean(axis=1)
    # Without a rule it may round a second copy of the weights too, which the float32 run cannot
    # know.
    steps = None if port.rule_name or _are_neighbours(moves, means, unit).all() else 1
    assert_fair(moves[:steps], means[:steps], unit)


@check("its moments stall in 16 bits", dtypes=["bfloat16"], basis=Basis.LAW, **DENSE)
def test_stalling_moments(case: Case) -> None:
    """With stochastic rounding, the steps after 1,500 are still right, or it is a hazard."""
    _rounding_at_random(case)
    trial = _trial(with_values(case.port.settings, **working_defaults(case.port)), case.dtype, FEW)
    # From zero, a step shows in full.
    trial = Trial(
        trial.settings,
        [replace(x, zeroed=~x.zeroed) for x in trial.weights],
        [trial.steps[0]] * 2000,
    )
    ours, exact = (run(case, case.port, trial)[1500:].mean() for run in (_moves, _exact))
    if abs(ours - exact) > 0.1 * abs(exact):
        stalled = Failure(
            f"under a steady gradient, steps 1,500 to 2,000 are {ours / exact:.3g} times as "
            "long as they should be"
        )
        raise stalled.labelled(
            case.plan.check.headline, "keep the moments in float32, or round them at random too"
        )
