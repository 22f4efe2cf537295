"""Sparse gradients, and the sum of their repeated rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .bound import Bounded
from .precision import Precision


@dataclass(frozen=True)
class SparseGradient:
    """`values[k]` is a gradient for row `indices[k]`. Indices may repeat, in any order."""

    indices: np.ndarray
    values: np.ndarray

    def __post_init__(self) -> None:
        indices = np.asarray(self.indices)
        values = np.asarray(self.values, dtype=np.float64)
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise ValueError("indices must be a flat sequence of integers")
        if values.shape[:1] != indices.shape:
            raise ValueError(f"{len(indices)} indices, but values of shape {values.shape}")
        object.__setattr__(self, "indices", indices.astype(np.int64))
        object.__setattr__(self, "values", values)

    def to_dense(self, shape: tuple[int, ...]) -> np.ndarray:
        """The gradient of the whole variable: rows that share an index are summed."""
        outside = self.indices[(self.indices < 0) | (self.indices >= shape[0])]
        if outside.size:
            raise IndexError(f"index {outside[0]} is outside a variable of {shape[0]} rows")
        total = np.zeros(shape)
        if self.indices.size:
            if self.values.shape[1:] != shape[1:]:
                raise ValueError(f"rows of shape {self.values.shape[1:]} do not fit {shape}")
            np.add.at(total, self.indices, self.values)
        return total

    def _counts(self, shape: tuple[int, ...]) -> np.ndarray:
        """How often each row is named, shaped to broadcast over the variable."""
        counts = np.bincount(self.indices, minlength=shape[0])
        return counts.reshape(shape[:1] + (1,) * (len(shape) - 1))

    def _to_bounded(self, shape: tuple[int, ...], precision: Precision) -> Bounded:
        """`to_dense`, with the error of adding the rows up in any order."""
        sizes = SparseGradient(self.indices, np.abs(self.values)).to_dense(shape)
        additions = np.maximum(self._counts(shape) - 1, 0)
        # A port that rounds gradients may round each row before it adds them.
        unit = 2 * precision.gradients.unit if precision.gradients else precision.elements.unit
        return Bounded(self.to_dense(shape), additions * unit * sizes, precision)
