"""The weights that recipes are compared on, and what trains them: many steps at a call.

All of those weights lie in one flat array.
"""

from __future__ import annotations

import abc
import contextlib
from dataclasses import dataclass
from typing import (
    Any,
    Callable,
    ClassVar,
    Collection,
    Iterable,
    List,
    Mapping,
    NamedTuple,
    Sequence,
)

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
    """One weight that a run trains."""

    kind: str
    # With the outputs first, and an even number of those.
    shape: tuple[int, ...]
    # The order of its axes in a framework that puts the outputs last.
    turned: tuple[int, ...] = ()
    # The names of the real weights that both recipes treat as they do this one.
    stands_for: Sequence[str] = ()


class RealWeight(NamedTuple):
    """A weight of the user's own model."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    # Some of its numbers, if it has any.
    sample: np.ndarray


# So many numbers of a real weight are kept.
SAMPLE = 4096
_FAMILIES = {
    "biases": {"convolution bias", "linear bias", "norm bias"},
    "biases of linear and convolution layers": {"convolution bias", "linear bias"},
    "norms": {"norm scale", "norm bias"},
    "norm scales": {"norm scale"},
}


class Parts(List[Part]):
    """The weights that a run trains: those of the built-in model, or stand-ins for a user's."""

    def __init__(self, parts: Iterable[Part], model: Any = None) -> None:
        super().__init__(parts)
        self.model, self.sizes = model, np.array([np.prod(part.shape) for part in self])
        self.offsets, self.size = np.cumsum(self.sizes) - self.sizes, int(self.sizes.sum())
        self.slices = [slice(int(x), int(x + size)) for x, size in zip(self.offsets, self.sizes)]
        # The first half of each weight starts at zero, where no decay acts and the least step
        # shows.
        self.is_zero = np.concatenate([np.arange(size) < size // 2 for size in self.sizes])
        self.signs = np.random.RandomState(0).choice([-1.0, 1.0], self.size)
        self.signs[self.is_zero] = self.signs[~self.is_zero]
        self.start = np.where(self.is_zero, 0, self.signs / 2)

    def sums(self, flat: np.ndarray) -> np.ndarray:
        """Sum each weight's part of the last axis."""
        return np.add.reduceat(flat, self.offsets, axis=-1)

    def lengths(self, flat: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(self.sums(np.square(flat))))

    def spread(self, for_each_weight: np.ndarray) -> np.ndarray:
        return np.repeat(for_each_weight, self.sizes, axis=-1)

    def apart(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """Return for each weight the length of the difference, over that of the longer step."""
        longer = np.maximum(self.lengths(ours), self.lengths(theirs))
        return np.asarray(np.where(longer == 0, 0, self.lengths(ours - theirs) / longer))

    def kinds(self, weights: Iterable[int]) -> list[str]:
        """Return what these are called, each with the real weights that it stands for."""
        return [name for i in sorted(weights) for name in self[i].stands_for or [self[i].kind]]


def built_in(width: int = 12, channels: int = 8) -> Parts:
    """Return the weights of the built-in model."""
    return Parts(
        [
            Part("embedding", (width, 4), (0, 1)),
            Part("convolution kernel", (channels, 4, 2, 2), (2, 3, 1, 0)),
            Part("convolution bias", (channels,)),
            Part("linear weight", (width, channels), (1, 0)),
            Part("linear bias", (width,)),
            Part("norm scale", (width,)),
            Part("norm bias", (width,)),
            Part("head", (8, width), (1, 0)),
        ]
    )


def named(kinds: Collection[str]) -> str:
    """Name some weights in a phrase, such as "biases and the embedding" or "a, b, c and 5 more"."""
    left, names = list(kinds), []
    for family, members in _FAMILIES.items():
        if members <= set(left):
            names.append(family)
            left = [kind for kind in left if kind not in members]
    if not set(left) <= {part.kind for part in built_in()}:
        names, left = left if len(left) < 5 else [*left[:3], f"{len(left) - 3} more"], []
    *others, last = names + [f"the {kind}" for kind in left]
    return f"{', '.join(others)} and {last}" if others else last


# The most steps in one call.
STRETCH = 250
# From a function that gives the weights in the form that an argument's name asks for.
Make = Callable[[Callable[[str], Any]], Recipe]


class Trainer(abc.ABC):
    """Trains some weights with one recipe. `restart` puts it before the first step of a run."""

    has_outputs_last: ClassVar[bool] = True
    # What the framework's users see each weight called.
    names: Sequence[str]
    # Whether the recipe holds one of its framework's schedules.
    is_scheduled = False

    def __init__(self, make: Make, dtype: str, parts: Parts) -> None:
        self.make, self.dtype, self.parts, self.scopes = make, dtype, parts, contextlib.ExitStack()
        self.names = [part.kind for part in parts]
        # By name, the group that holds each weight, in a framework that has groups.
        self.groups: Mapping[str, Any] = {}
        places = [np.arange(parts.size)[x].reshape(y.shape) for y, x in zip(parts, parts.slices)]
        if self.has_outputs_last:
            places = [x.transpose(y.turned) if y.turned else x for y, x in zip(parts, places)]
        self.shapes = [x.shape for x in places]
        self._order = np.concatenate([x.ravel() for x in places])

    def run_steps(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> np.ndarray:
        """Return the weights after each step. If it `holds`, every step starts from `weights`."""
        after = self.steps(self.native(weights), self.native(gradients), holds)
        return np.asarray(after, float)[:, np.argsort(self._order)]

    def native(self, flat: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(flat[..., self._order], self.dtype)

    def split(self, native: Any) -> list[Any]:
        """Split a flat array of any framework into one array for each weight."""
        steps = native.shape[:-1]
        return [
            native[..., x].reshape((*steps, *shape))
            for x, shape in zip(self.parts.slices, self.shapes)
        ]

    def close(self) -> None:
        self.scopes.close()

    @staticmethod
    @abc.abstractmethod
    def weights_in(model: Any) -> list[RealWeight]:
        """Return the weights of a user's model, or none if that is another framework's."""

    @abc.abstractmethod
    def sample(self, form: str) -> Any:
        """Return a new model, as an argument of this name takes it. A user's keeps its shapes."""

    @abc.abstractmethod
    def restart(self) -> None:
        """Start anew, as if the recipe had just been built on the first weights."""

    @abc.abstractmethod
    def steps(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> Any:
        """Do what `run_steps` does, in the framework's order of axes."""

    @abc.abstractmethod
    def save(self) -> bytes:
        """Return what users put in a checkpoint, without the weights."""

    @abc.abstractmethod
    def restore(self, saved: bytes) -> None: ...


def sole_optimizer(recipe: Recipe, what: str) -> Any:
    """Return a recipe's one optimizer, in a framework where that holds schedule and clipping."""
    if len(listed(recipe.optimizer)) > 1 or listed(recipe.scheduler) or recipe.before_step:
        raise TargetError(f"return {what} alone, with the schedule and the clipping inside it")
    return listed(recipe.optimizer)[0]
