"""The small model that a recipe trains. All of its weights lie in one flat array."""

from __future__ import annotations

from typing import Collection, NamedTuple

import numpy as np


class Part(NamedTuple):
    kind: str
    # With the outputs first, and an even number of those.
    shape: tuple[int, ...]
    # The order of its axes in a framework that puts the outputs last.
    turned: tuple[int, ...] = (0,)


PARTS = (
    Part("embedding", (12, 4), (0, 1)),
    Part("convolution kernel", (8, 4, 2, 2), (2, 3, 1, 0)),
    Part("convolution bias", (8,)),
    Part("linear weight", (12, 8), (1, 0)),
    Part("linear bias", (12,)),
    Part("norm scale", (12,)),
    Part("norm bias", (12,)),
    Part("head", (8, 12), (1, 0)),
)
SIZES = np.array([np.prod(part.shape) for part in PARTS])
OFFSETS, SIZE = np.cumsum(SIZES) - SIZES, int(SIZES.sum())
SLICES = [slice(int(start), int(start + size)) for start, size in zip(OFFSETS, SIZES)]
# The first half of each weight starts at zero, where no decay acts and the least step shows.
IS_ZERO = np.concatenate([np.arange(size) < size // 2 for size in SIZES])
SIGNS = np.random.RandomState(0).choice([-1.0, 1.0], SIZE)
SIGNS[IS_ZERO] = SIGNS[~IS_ZERO]
START = np.where(IS_ZERO, 0, SIGNS / 2)

_FAMILIES = {
    "biases": {"convolution bias", "linear bias", "norm bias"},
    "biases of linear and convolution layers": {"convolution bias", "linear bias"},
    "norms": {"norm scale", "norm bias"},
    "norm scales": {"norm scale"},
}


def sums(flat: np.ndarray) -> np.ndarray:
    """Along the last axis, one for each weight."""
    return np.add.reduceat(flat, OFFSETS, axis=-1)


def lengths(flat: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(sums(np.square(flat))))


def spread(for_each_weight: np.ndarray) -> np.ndarray:
    return np.repeat(for_each_weight, SIZES, axis=-1)


def named(weights: Collection[int]) -> str:
    """Such as "biases, norm scales and the embedding"."""
    left, names = [PARTS[i].kind for i in sorted(weights)], []
    for family, kinds in _FAMILIES.items():
        if kinds <= set(left):
            names.append(family)
            left = [kind for kind in left if kind not in kinds]
    *others, last = names + [f"the {kind}" for kind in left]
    return f"{', '.join(others)} and {last}" if others else last
