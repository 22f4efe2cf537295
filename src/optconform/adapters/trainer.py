"""What plays a whole recipe on the small model: many steps at a call, and no record of them."""

from __future__ import annotations

import abc
import contextlib
from typing import Any, Callable, ClassVar, Sequence

import numpy as np

from optconform.contract.recipe import Recipe

from ..analysis.errors import TargetError
from ..analysis.model import PARTS, SIZE, SLICES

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
    if len(recipe.optimizers) > 1 or recipe.schedulers or recipe.before_step:
        raise TargetError(f"return {what} alone, with the schedule and the clipping inside it")
    return recipe.optimizers[0]
