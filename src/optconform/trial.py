"""What an optimizer is given, and what it did with that. All arrays are float64."""

from __future__ import annotations

import enum
import itertools
from dataclasses import dataclass, field, replace
from typing import Any, Callable, Mapping, Sequence, cast

import numpy as np

from optconform.reference import Rule, SparseGradient
from optconform.reference.precision import FORMATS
from optconform.reference.settings import Settings

# An array, a `SparseGradient`, None (the variable is listed without one) or `UNLISTED`.
Gradient = Any
UNLISTED = "unlisted"


class Path(enum.Enum):
    """The kind of gradient. REPEATS is sparse, and names some rows several times."""

    DENSE = "dense"
    SPARSE = "sparse"
    REPEATS = "repeats"


def is_missing(gradient: Gradient) -> bool:
    return gradient is None or gradient is UNLISTED


def with_numbers(gradient: Gradient, change: Callable[[np.ndarray], np.ndarray]) -> Gradient:
    """Apply `change` to the values of a gradient of any kind."""
    if isinstance(gradient, SparseGradient):
        return SparseGradient(gradient.indices, change(gradient.values))
    return gradient if is_missing(gradient) else change(gradient)


def zeros_like(gradient: Gradient) -> Gradient:
    return with_numbers(gradient, np.zeros_like)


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


@dataclass(frozen=True)
class Trial:
    """Hyperparameters, variables, and for each step one gradient per variable."""

    settings: Settings
    weights: Sequence[Weight]
    steps: Sequence[Sequence[Gradient]]
    # Steps that came before, with zero weights and zero gradients.
    idle_steps: int = 0
    # Steps before the last of those, over which the optimizer's counters were set forward.
    skipped_steps: int = 0
    # By step and by variable, the hyperparameters that differ from the settings, if any ever do.
    changes: Sequence[Sequence[Mapping[str, Any]]] = ()
    # For a variable that joins late with a step count of its own, the steps that it did not count.
    late_starts: Mapping[int, int] = field(default_factory=dict)
    # With the step's number, it seeds the generators that a random optimizer draws from.
    seed: int = 0
    # The framework's default for the tensors that an optimizer makes, if it is to be changed.
    default_dtype: str | None = None
    # The weights from which each step starts, if those are not what the last step left.
    forced_weights: Sequence[Sequence[np.ndarray]] = ()
    # Other valid interpretations of the same inputs. A rule accepts steps that follow any one.
    alternatives: Sequence[Trial] = ()

    @property
    def earlier_steps(self) -> int:
        return self.idle_steps + self.skipped_steps

    def zeroed(self, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return the weights with which a step starts, given those that the last one left."""
        return [np.where(weight.zeroed, 0.0, x) for weight, x in zip(self.weights, values)]

    def in_dtype(self, dtype: str) -> Trial:
        """Return the same numbers as weights and gradients of a dtype that can hold them."""
        return replace(self, weights=[replace(weight, dtype=dtype) for weight in self.weights])

    def transposed(self) -> Trial:
        """Transpose every weight, since a layer's matrix is laid out differently by framework."""
        weights = [replace(w, start=w.start.T, zeroed=w.zeroed.T) for w in self.weights]
        dense = self.with_gradients(
            lambda _, i, g: (
                g.to_dense(self.weights[i].shape) if isinstance(g, SparseGradient) else g
            )
        )
        return replace(
            dense.with_gradients(lambda _, __, g: with_numbers(g, np.transpose)), weights=weights
        )

    @property
    def rule(self) -> Rule:
        """The settings, for a trial that is judged by a formula."""
        return cast(Rule, self.settings)

    @property
    def shows(self) -> list[str]:
        """The kinds of variant that these inputs depend on."""
        gradients = [gradient for step in self.steps for gradient in step]
        sparse = any(isinstance(gradient, SparseGradient) for gradient in gradients)
        kinds = {"dense": True, "sparse": sparse, "gaps": any(map(is_missing, gradients))}
        return list(filter(kinds.get, kinds))

    def with_gradients(self, change: Callable[[int, int, Gradient], Gradient]) -> Trial:
        """Replace each gradient by `change(step, variable, gradient)`, counting both from 0."""
        steps = [[change(t, i, g) for i, g in enumerate(step)] for t, step in enumerate(self.steps)]
        return replace(self, steps=steps)

    def starting_at(self, values: Sequence[np.ndarray]) -> Trial:
        """Return the trial with other initial weights."""
        return replace(self, weights=[replace(w, start=x) for w, x in zip(self.weights, values)])

    def summed(self) -> Trial:
        """Return the trial with the repeated rows of each sparse gradient added up."""

        def once(_: int, variable: int, gradient: Gradient) -> Gradient:
            if not isinstance(gradient, SparseGradient):
                return gradient
            rows, weight = np.unique(gradient.indices), self.weights[variable]
            if len(rows) == len(gradient.indices):
                return gradient
            sums = gradient.to_dense(weight.shape)[rows]
            return SparseGradient(rows, FORMATS[weight.dtype].round(sums))

        return self.with_gradients(once)


@dataclass(frozen=True)
class Recording:
    """The weights before and after each step of a trial, by step and then by variable."""

    trial: Trial
    before: list[list[np.ndarray]] = field(default_factory=list)
    after: list[list[np.ndarray]] = field(default_factory=list)
    # The `Training` that took the last step, from which a script can repeat the run.
    source: Any = field(default=None, compare=False, repr=False)

    def moves(self, variable: int) -> np.ndarray:
        """Return the change of one variable at each step."""
        return np.array([b[variable] - a[variable] for a, b in zip(self.before, self.after)])

    @property
    def latest(self) -> list[np.ndarray]:
        return self.after[-1] if self.after else [weight.start for weight in self.trial.weights]

    @property
    def has_moved(self) -> bool:
        """Whether any step has moved any weight to a finite value."""
        pairs = zip(itertools.chain(*self.before), itertools.chain(*self.after))
        return any((np.isfinite(after) & (after != before)).any() for before, after in pairs)

    @property
    def finite_steps(self) -> int:
        """The number of first steps after which all weights are finite."""
        is_finite = (np.isfinite(np.concatenate(x, axis=None)).all() for x in self.after)
        return len(list(itertools.takewhile(bool, is_finite)))

    def transposed(self) -> Recording:
        before, after = ([[x.T for x in xs] for xs in own] for own in (self.before, self.after))
        return Recording(self.trial.transposed(), before, after)


def is_16_bit(dtype: str) -> bool:
    return dtype.endswith("16")


def kind_of(shape: Sequence[int]) -> str:
    """Name the kind of weight, as optimizers tend to tell them apart."""
    return ("vectors", "vectors", "matrices", "kernels")[min(len(shape), 3)]
