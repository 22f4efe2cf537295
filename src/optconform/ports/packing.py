"""Find out, by a step, on which weights a port keeps its state in 8 bits or fewer."""

from __future__ import annotations

import contextlib
from typing import Sequence

import numpy as np

from ..adapters.base import QUANTISED, Setup
from ..adapters.calls import PortError
from ..adapters.capabilities import Mode
from ..analysis.errors import NotRun, Violation
from ..analysis.rules import shape_for
from ..analysis.trial import Trial, Weight
from .port import Port

# Libraries pack from some size on, and only in whole blocks. Smallest first.
_SHAPES = ((128, 128), (256, 256))
# Beside the first, 16 bits tell the others apart, and no code of 8 bits does.
_PATTERN = np.array([128, *(1 + np.arange(7) / 64)]) / 8
_MOST_LEVELS = 5


def packed_shape(port: Port, mode: Mode) -> tuple[int, ...] | None:
    """That of a weight on which it packs its state, if there is one."""
    shapes = [shape_for(port.settings, shape) for shape in _SHAPES]
    is_any = packs(port, mode, shapes[-1])
    return next(shape for shape in shapes if packs(port, mode, shape)) if is_any else None


def least_packed(port: Port, mode: Mode) -> int:
    """The smallest power of two that a port with a `packed_shape` packs, in elements."""
    shapes = [shape_for(port.settings, (2**k // 2, 2)) for k in range(3, 17)]
    packed = (shape for shape in shapes if packs(port, mode, shape))
    return int(np.prod(next(packed, _SHAPES[-1])))


def packs(port: Port, mode: Mode, shape: Sequence[int]) -> bool:
    plain = port.having(())
    # A shorter weight has too few elements to show it, and is taken to be like this one.
    shape = tuple(shape) if np.prod(shape) >= _PATTERN.size else shape_for(plain.settings, (8,))
    if ("packs", mode, shape) not in plain.known:
        plain.known["packs", mode, shape] = False
        with contextlib.suppress(PortError, NotRun, Violation):
            plain.known["packs", mode, shape] = _is_coarse(plain, mode, shape)
    return bool(plain.known["packs", mode, shape])


def _is_coarse(port: Port, mode: Mode, shape: tuple[int, ...]) -> bool:
    end, pieces = _after_a_step(port, mode, shape, 1)
    # Bytes need not hold one number each, so only their count tells. A mask holds two values.
    if any(dtype == QUANTISED and 8 * x.size >= end.size and np.ptp(x) > 1 for x, dtype in pieces):
        return True
    slots = {i: x for i, (x, _) in enumerate(pieces) if x.size == end.size and _has_few_levels(x)}
    slots = {i: x for i, x in slots.items() if not np.allclose(x, end)}
    larger = [x for x, _ in _after_a_step(port, mode, shape, 64)[1]] if slots else []
    # A floor makes a slot coarse at only one scale, and a clipped ratio ignores the scale.
    return any(
        _has_few_levels(larger[i]) and (not np.allclose(x, larger[i], 0.5, 0) or not (x % 1).any())
        for i, x in slots.items()
    )


def _after_a_step(
    port: Port, mode: Mode, shape: tuple[int, ...], scale: int
) -> tuple[np.ndarray, list[tuple[np.ndarray, str]]]:
    """The weight, and each piece of the state with its dtype. All are flat."""
    weight = Weight("kernel", "float32", np.zeros(shape), np.zeros(shape, bool))
    steps = [[scale * np.resize(_PATTERN, shape)]] * (1 + port.settings.quiet_steps)
    with port.start(Trial(port.settings, [weight], steps), Setup(mode)) as training:
        end, adapter = training.finish().after[-1][0].ravel(), training.adapter
        return end, list(zip(map(np.ravel, adapter.state()), adapter.state_dtypes()))


def _has_few_levels(slot: np.ndarray) -> bool:
    largest, *others = first = slot[: _PATTERN.size]
    follows = np.array_equal(slot, np.resize(first, slot.size))
    has_contrast = abs(largest - others[0]) > abs(largest) / 20 and largest != 0
    return bool(follows and has_contrast and len(set(others)) <= _MOST_LEVELS)
