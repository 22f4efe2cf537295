"""What can be held of a port on weights whose state it packs, where no bound holds."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from typing import Any, Callable, Iterable, Sequence

import numpy as np

from ..adapters.base import first_rate
from ..analysis.comparison import Mismatch
from ..analysis.errors import BlindCase, NotRun, SkipKind
from ..analysis.trial import Recording, Trial, Weight
from ..ports.packing import least_packed, packed_shape, packs
from .case import Case

_STEPS = 50
# Sound codes reach 30 times the exact rule's longest step, on gradients far more unlike than these.
_FAR_BEYOND = 100
# An element's step is its own if it is this share of the others'.
_OWN_STEP = 0.1
_SIGMA = 2.0


def shape(case: Case) -> tuple[int, ...]:
    """Skips the case unless the port packs its state."""
    found = packed_shape(case.port, case.mode)
    if not found:
        raise NotRun(SkipKind.NOT_OFFERED, "state in 8 bits or fewer")
    case.ran_packed = True
    case.figures["packed_from"] = least_packed(case.port, case.mode)
    return found


def _trial(case: Case, gradients: Iterable[np.ndarray], **changes: Any) -> Trial:
    """The weight starts at zero, where every step shows in full."""
    steps = [[np.asarray(g, np.float32).astype(float)] for g in gradients]
    zeros = np.zeros(steps[0][0].shape)
    weight = Weight("kernel", case.dtype, zeros, zeros.astype(bool))
    return Trial(replace(case.port.settings, **changes), [weight], steps)


def _drawn(case: Case, sides: Sequence[int], sigma: float) -> np.ndarray:
    """Gaussian gradients, with a log-normal scale for each element."""
    random = np.random.RandomState(case.plan.seed)
    return np.asarray(
        random.lognormal(0, sigma, sides) * random.normal(size=(_STEPS, *sides)) / 100
    )


def assert_exact_on_level_gradients(case: Case) -> None:
    """A code holds its block's largest number exactly, and so a block of equal ones."""
    sides, oracle = shape(case), case.reference
    for bands in (4, 1):
        recording = case.start(_level(case, sides, bands)).finish()
        with contextlib.suppress(BlindCase):
            if not _in_each_variant(case, functools.partial(oracle.require, recording)):
                return
        # The scale of a block may have only 16 bits.
        roughly = functools.partial(oracle.require_roughly, recording, "bfloat16")
        mismatch = _in_each_variant(case, roughly)
        if mismatch and _is_smooth(case, sides, bands):
            raise mismatch
    raise NotRun(SkipKind.SUITE, "judge the formula, as even equal numbers are packed inexactly")


def _in_each_variant(case: Case, require: Callable[..., object]) -> Mismatch | None:
    """The first mismatch, unless one variant fits. Packed steps may have hidden which it is."""
    first = None
    for variants in case.reference.possible_variants:
        try:
            require(**variants)
            return None
        except Mismatch as mismatch:
            first = first or mismatch
    return first


def _level(case: Case, sides: Sequence[int], bands: int, growth: float = 0) -> Trial:
    """Each band of rows has one gradient. Its average stays above zero, where codes reach 1."""
    band = np.arange(np.prod(sides)).reshape(sides) * bands // np.prod(sides)
    sizes = np.resize([1, 0.5, 1.5, 0.0625, 0, 0.125, 2, 0.25], 12 + case.port.settings.quiet_steps)
    trial = _trial(case, [x * (1 + growth * (1 + band)) / 3.0**band for x in sizes])
    return trial.starting_at([np.where(np.arange(band.size).reshape(sides) % 2, 0.5, 0)])


def _is_smooth(case: Case, sides: Sequence[int], bands: int) -> bool:
    """A coarse scale makes the steps jump as the gradients grow, and a wrong formula does not."""
    runs = [case.start(_level(case, sides, bands, k / 64)).finish().moves(0) for k in range(5)]
    return bool(np.abs(np.diff(runs, 4, axis=0)).max() < 0.01 * np.abs(runs[0]).max())


def assert_idle_elements_stay(case: Case) -> None:
    sides = shape(case)
    moved, rate = _idle_moves(case, sides)
    if not moved:
        return
    # Without a rule, only its steps on a smaller weight say whether it means to move them.
    smaller = tuple(max(side // 16, 1) for side in sides)
    is_known = not packs(case.port, case.mode, smaller)
    if not case.plan.has_rule and is_known and _idle_moves(case, smaller)[0]:
        raise NotRun(SkipKind.NOT_OFFERED, "standing still without a gradient, on any weight")
    case.require(False, f"it moved by {moved / rate:,.4g} times the rate")


def _idle_moves(case: Case, sides: Sequence[int]) -> tuple[float, float]:
    """The longest step of an element that never has a gradient, if that counts, and the rate."""
    is_idle = (np.arange(np.prod(sides)) % 7 == 3).reshape(sides)
    is_idle[-len(is_idle) // 4 :] = True
    gradients = _drawn(case, sides, _SIGMA)[: 8 + case.port.settings.quiet_steps] * ~is_idle
    trial = _trial(case, gradients, **case.port.working_defaults)
    moves = np.nan_to_num(np.abs(case.start(trial).finish().moves(0)), nan=np.inf)
    longest, usual = moves[:, is_idle].max(), np.median(moves[:, ~is_idle], axis=1).max()
    if case.plan.has_rule:
        longest -= np.abs(case.reference.exact_moves(trial))[:, is_idle].max()
    return (float(longest) if longest > _OWN_STEP * usual else 0.0), first_rate(trial)


def measure_against_the_rule(case: Case) -> None:
    """Notes the error as figures, and a step far beyond the rule's longest as a hazard."""
    sides = shape(case)
    # Each run of 32 has one small gradient, which then falls silent.
    small = 10.0 ** -(np.arange(np.prod(sides)) // 32 % 8 + 1).reshape(sides)
    is_small = (np.arange(np.prod(sides)) % 32 == 1).reshape(sides)
    quiet = [np.where(is_small, 0, 1)] * (1 + case.port.settings.quiet_steps)
    runs: dict[str, Iterable[np.ndarray]] = {
        "": [np.where(is_small, small, 1), *quiet],
        "error_equal": _drawn(case, sides, 0),
        "error_spread": _drawn(case, sides, _SIGMA),
    }
    for name, gradients in runs.items():
        trial = _trial(case, gradients, **case.port.working_defaults)
        recording, exact = case.start(trial).finish(), case.reference.exact_moves(trial)
        _note_long_step(case, recording, exact)
        error = np.linalg.norm((recording.moves(0) - exact).sum(0)) / np.linalg.norm(exact.sum(0))
        if name and np.isfinite(error):
            case.figures[name] = float(f"{error:.3g}")


def _note_long_step(case: Case, recording: Recording, exact: np.ndarray) -> None:
    lengths, rate = (
        np.nan_to_num(np.abs(recording.moves(0)), nan=np.inf),
        first_rate(recording.trial),
    )
    if lengths.max() > _FAR_BEYOND * np.abs(exact).max():
        step, *element = at = tuple(map(int, np.unravel_index(lengths.argmax(), lengths.shape)))
        case.note_hazard(
            f"step {step + 1}, kernel{element}: moved by {lengths[at] / rate:,.0f} times the rate, "
            f"and the exact rule by {abs(exact[at]) / rate:.2g}",
            case.plan.check.headline,
            "round a second moment up, and never to zero while its first moment is kept",
        )
