"""The small model that recipes are compared on, and what trains it: many steps at a call.

All of the model's weights lie in one flat array.
"""

from __future__ import annotations

import abc
import contextlib
from dataclasses import dataclass
from typing import Any, Callable, ClassVar, Collection, NamedTuple, Sequence

import numpy as np

from ..errors import TargetError


@dataclass(frozen=True)
class Recipe:
    """What a function returns to `compare`, where a PyTorch optimizer is not the whole story.

    Attributes:
        optimizer: One optimizer, or a list of them.
        scheduler: One scheduler, or a list of them. Each is stepped after the optimizers.
        before_step: Called once the gradients are in place, for instance to clip them. If it
            requires an argument, it gets the number of steps that were taken so far.
    """

    optimizer: Any
    scheduler: Any = None
    before_step: Callable[..., Any] | None = None


def listed(given: Any) -> list[Any]:
    """Return one thing, or a list or tuple of them, as a list.

    An optimizer can be a named tuple.
    """
    return [x for x in (given if type(given) in (list, tuple) else [given]) if x is not None]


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


# The most steps in one call.
STRETCH = 250
# From a function that gives the weights in the form that an argument's name asks for.
Make = Callable[[Callable[[str], Any]], Recipe]


class Trainer(abc.ABC):
    """Once `restart` was called, it stands before the first step of a run."""

    has_outputs_last: ClassVar[bool] = True
    # What the framework's users see each weight called.
    names: Sequence[str]
    # Whether the recipe holds one of its framework's schedules.
    is_scheduled = False

    def __init__(self, make: Make, dtype: str) -> None:
        self.make, self.dtype, self.scopes = make, dtype, contextlib.ExitStack()
        places = [np.arange(SIZE)[x].reshape(part.shape) for part, x in zip(PARTS, SLICES)]
        if self.has_outputs_last:
            places = [x.transpose(part.turned) for part, x in zip(PARTS, places)]
        self.shapes = [x.shape for x in places]
        self._order = np.concatenate([x.ravel() for x in places])

    def play(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> np.ndarray:
        """The weights after each step. If it `holds`, every step starts from `weights`."""
        after = self.steps(self.native(weights), self.native(gradients), holds)
        return np.asarray(after, float)[:, np.argsort(self._order)]

    def native(self, flat: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(flat[..., self._order], self.dtype)

    def split(self, native: Any) -> list[Any]:
        """One array for each weight, of any kind that has `reshape`."""
        steps = native.shape[:-1]
        return [native[..., x].reshape((*steps, *shape)) for x, shape in zip(SLICES, self.shapes)]

    def close(self) -> None:
        self.scopes.close()

    @abc.abstractmethod
    def sample(self, form: str) -> Any:
        """A new model, as an argument of this name takes it."""

    @abc.abstractmethod
    def restart(self) -> None:
        """Be as if the recipe had just been built, on weights at `START`."""

    @abc.abstractmethod
    def steps(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> Any:
        """As `play`, in the framework's order of axes."""

    @abc.abstractmethod
    def save(self) -> bytes:
        """What its users put in a checkpoint, without the weights."""

    @abc.abstractmethod
    def restore(self, saved: bytes) -> None: ...


def sole_optimizer(recipe: Recipe, what: str) -> Any:
    """For a framework whose optimizers hold their own schedule and clipping."""
    if len(listed(recipe.optimizer)) > 1 or listed(recipe.scheduler) or recipe.before_step:
        raise TargetError(f"return {what} alone, with the schedule and the clipping inside it")
    return listed(recipe.optimizer)[0]
