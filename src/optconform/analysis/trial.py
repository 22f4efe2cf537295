"""What a port is given, and what it did with it. All arrays are float64."""

from __future__ import annotations

import enum
import itertools
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence

import numpy as np

from optconform.reference import Rule, SparseGradient
from optconform.reference.precision import FORMATS
from optconform.reference.settings import Settings

# An array, a `SparseGradient`, None (the variable is listed without one) or `UNLISTED`.
Gradient = Any
UNLISTED = "unlisted"
_MANY = 10_000


class Path(enum.Enum):
    """The kind of gradient. REPEATS is sparse, and names some rows several times."""

    DENSE = "dense"
    SPARSE = "sparse"
    REPEATS = "repeats"


def is_missing(gradient: Gradient) -> bool:
    return gradient is None or gradient is UNLISTED


def with_numbers(gradient: Gradient, change: Callable[[np.ndarray], np.ndarray]) -> Gradient:
    if isinstance(gradient, SparseGradient):
        return SparseGradient(gradient.indices, change(gradient.values))
    return gradient if is_missing(gradient) else change(gradient)


def zeros_like(gradient: Gradient) -> Gradient:
    return with_numbers(gradient, np.zeros_like)


def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """NaN equals NaN here. Most arrays are settled by their bytes, which is many times faster."""
    if first.shape != second.shape:
        return False
    return first.tobytes() == second.tobytes() or np.allclose(first, second, 0, 0, equal_nan=True)


def _are_close(first: np.ndarray, second: np.ndarray) -> bool:
    return first.shape == second.shape and np.allclose(first, second, equal_nan=True)


@dataclass(frozen=True)
class Weight:
    """A variable. Its `zeroed` elements are set to 0 before each step, to expose the update."""

    name: str
    dtype: str
    start: np.ndarray
    zeroed: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.start.shape

    def with_zeros(self, values: np.ndarray) -> np.ndarray:
        """A large variable is zeroed whole, which takes no memory."""
        if values.size > _MANY and self.zeroed.all():
            return np.broadcast_to(0.0, values.shape)
        return np.where(self.zeroed, 0.0, values)


@dataclass(frozen=True)
class Trial:
    """Hyperparameters, variables, and for each step one gradient per variable."""

    settings: Settings
    weights: Sequence[Weight]
    steps: Sequence[Sequence[Gradient]]
    # Steps that came before, with zero weights and zero gradients.
    idle_steps: int = 0
    # Steps after those, over which the port's counters were set forward.
    skipped_steps: int = 0
    # By step and by variable, the hyperparameters that differ from the settings, if any ever do.
    changes: Sequence[Sequence[Mapping[str, Any]]] = ()
    # For a variable that joins late with a step count of its own, the steps that it did not count.
    late_starts: Mapping[int, int] = field(default_factory=dict)
    # With the step's number, it seeds the generators that a random optimizer draws from.
    seed: int = 0
    # The tensors that the optimizer makes without naming a dtype are float64.
    has_wide_scalars: bool = False

    @property
    def rule(self) -> Rule:
        """For what is judged by a formula."""
        assert isinstance(self.settings, Rule)
        return self.settings

    @property
    def earlier_steps(self) -> int:
        return self.idle_steps + self.skipped_steps

    @property
    def shows(self) -> list[str]:
        """Which kinds of variant these inputs depend on."""
        gradients = [gradient for step in self.steps for gradient in step]
        sparse = any(isinstance(gradient, SparseGradient) for gradient in gradients)
        return ["dense"] + ["sparse"] * sparse + ["gaps"] * any(map(is_missing, gradients))

    def with_gradients(self, change: Callable[[int, int, Gradient], Gradient]) -> Trial:
        """Replace each gradient by `change(step, variable, gradient)`, counting both from 0."""
        steps = [[change(t, i, g) for i, g in enumerate(step)] for t, step in enumerate(self.steps)]
        return replace(self, steps=steps)

    def starting_at(self, values: Sequence[np.ndarray]) -> Trial:
        return replace(self, weights=[replace(w, start=x) for w, x in zip(self.weights, values)])

    def in_dtype(self, dtype: str) -> Trial:
        """The same numbers, in weights and gradients of a dtype that can hold them."""
        return replace(self, weights=[replace(weight, dtype=dtype) for weight in self.weights])

    def only(self, variables: Sequence[int], steps: int) -> Trial:
        """These variables, for so many steps."""
        gradients = [[step[i] for i in variables] for step in self.steps[:steps]]
        return replace(self, weights=[self.weights[i] for i in variables], steps=gradients)

    def summed(self) -> Trial:
        """With each row of a sparse gradient named once."""

        def once(_: int, variable: int, gradient: Gradient) -> Gradient:
            if not isinstance(gradient, SparseGradient):
                return gradient
            rows, weight = np.unique(gradient.indices), self.weights[variable]
            if len(rows) == len(gradient.indices):
                return gradient
            sums = gradient.to_dense(weight.shape)[rows]
            return SparseGradient(rows, FORMATS[weight.dtype].round(sums))

        return self.with_gradients(once)

    def tiled(self, *copies: int) -> Trial:
        """The same trial on variables that each hold so many `copies` of their rows."""

        def tile(variable: int, array: np.ndarray) -> np.ndarray:
            return np.tile(array, (copies[variable], *[1] * (array.ndim - 1)))

        def tile_gradient(_: int, variable: int, gradient: Gradient) -> Gradient:
            if not isinstance(gradient, SparseGradient):
                return tile(variable, gradient)
            offsets = np.arange(copies[variable])[:, None] * self.weights[variable].shape[0]
            return SparseGradient(
                (offsets + gradient.indices).ravel(), tile(variable, gradient.values)
            )

        weights = [
            replace(w, start=tile(i, w.start), zeroed=tile(i, w.zeroed))
            for i, w in enumerate(self.weights)
        ]
        return replace(self.with_gradients(tile_gradient), weights=weights)


@dataclass(frozen=True)
class Recording:
    """The weights before and after each step of a trial, by step and then by variable."""

    trial: Trial
    before: list[list[np.ndarray]] = field(default_factory=list)
    after: list[list[np.ndarray]] = field(default_factory=list)
    # Whatever took its last step. Only a script that tells the run again looks at that.
    source: Any = field(default=None, compare=False, repr=False)

    @property
    def latest(self) -> list[np.ndarray]:
        return self.after[-1] if self.after else [weight.start for weight in self.trial.weights]

    def next_start(self) -> list[np.ndarray]:
        return [w.with_zeros(x) for w, x in zip(self.trial.weights, self.latest)]

    @property
    def has_moved(self) -> bool:
        pairs = zip(itertools.chain(*self.before), itertools.chain(*self.after))
        return any((np.isfinite(after) & (after != before)).any() for before, after in pairs)

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(x).all() for x in itertools.chain(*self.after))

    def moves(self, variable: int) -> np.ndarray:
        """Each step of one variable."""
        with np.errstate(invalid="ignore"):
            return np.array([b[variable] - a[variable] for a, b in zip(self.before, self.after)])

    def is_like(self, other: Recording, exactly: bool = False) -> bool:
        """Whether two recordings of one trial are the same: `exactly`, or but for rounding."""
        ours, theirs = itertools.chain(*self.after), itertools.chain(*other.after)
        return all(map(are_equal if exactly else _are_close, ours, theirs))

    def turned(self) -> Recording:
        """A layer's matrix in one framework is its transpose in another."""
        shapes = [weight.shape for weight in self.trial.weights]
        trial = self.trial.with_gradients(
            lambda _, i, g: with_numbers(
                g.to_dense(shapes[i]) if isinstance(g, SparseGradient) else g, np.transpose
            )
        )
        weights = [replace(w, start=w.start.T, zeroed=w.zeroed.T) for w in trial.weights]
        before, after = ([[x.T for x in xs] for xs in own] for own in (self.before, self.after))
        return Recording(replace(trial, weights=weights), before, after)

    def folded(self, trial: Trial, pick: Callable[..., Any]) -> Recording:
        """Reduce a recording of `trial.tiled(...)` to one of `trial`, with np.min or np.max."""

        def of_copies(weight: Weight, x: np.ndarray) -> np.ndarray:
            copies = x.reshape(-1, *weight.shape)
            # Without a stride, they are all one array.
            return np.asarray(pick(copies if copies.strides[0] else copies[:1], axis=0))

        def fold(steps: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
            return [list(map(of_copies, trial.weights, step)) for step in steps]

        return Recording(trial, fold(self.before), fold(self.after))
