"""A bound by sampling, for an iteration whose derived bound would be too wide to mean anything.

The iteration runs many times at once, with a random error of up to one rounding after each
operation. The largest deviation of any element in any run is the error of every element.
It is an estimate, and no proof.
"""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .bound import Bounded, NoBound, Value, spread
from .precision import FORMATS, Format

_RUNS = 32


def sampled(function: Callable[..., Value], *operands: Value, dtype: str | None = None) -> Value:
    """`function(*operands)`, with a sampled bound. A port may compute it in `dtype`.

    The operands are matrices and numbers. `function` may use element-wise operations, `@`, `.T`
    and `np.linalg.norm` of a whole matrix.
    """
    precision = next((x.precision for x in operands if isinstance(x, Bounded)), None)
    if precision is None:
        return function(*operands)
    formats = [precision.elements, *([FORMATS[dtype]] if dtype else [])]
    formats += filter(None, [precision.products])
    noise = _Noise(min(formats, key=lambda format: format.digits), precision.scalars)
    value = function(*(spread(x)[0] for x in operands))
    starts = [noise.around(*spread(x)) for x in operands]
    for start, (number, error) in zip(starts, map(spread, operands)):
        if not number.ndim:
            # Chance would never find that a tiny epsilon can round to zero.
            start[0] = precision.elements.round(number - error)
    runs = function(*(_Runs(start, noise) for start in starts)).values
    # The narrower format may have the wider range, and a port need not use it.
    overflows = np.abs(runs).max() > precision.elements.largest
    return Bounded(value, np.inf if overflows else np.abs(runs - value).max(), precision)


class _Noise:
    def __init__(self, format: Format, scalars: Format) -> None:
        self.format, self._scalars = format, min(format, scalars, key=lambda each: each.digits)
        # The same in every call, so that a verdict does not depend on what ran before.
        self._position = 0

    def around(self, value: np.ndarray, error: Value) -> np.ndarray:
        """An operand as each run receives it. A number becomes a matrix of one element."""
        format = self.format if value.ndim else self._scalars
        runs = value + np.zeros((_RUNS, 1, 1))
        return self._added(runs, error + format.unit * abs(runs))

    def _added(self, values: np.ndarray, most: Value) -> np.ndarray:
        start = self._position = (self._position + values.size + 1) % (_UNIFORM.size // 2)
        draws = _UNIFORM[start : start + values.size]
        draws = draws if draws.size == values.size else np.resize(draws, values.size)
        return np.asarray(values + most * draws.reshape(values.shape))

    def rounded(self, values: np.ndarray, terms: int = 0, sizes: Value = 0.0) -> np.ndarray:
        """A sum of `terms` also gathers errors as it goes, in float32 at the worst."""
        most = self.format.unit * abs(values) + self.format.floor * (values != 0)
        if terms:
            most += math.sqrt(terms) * min(self.format.unit, FORMATS["float32"].unit) * sizes
        return self._added(values, most)


_UNIFORM = np.random.RandomState(0).uniform(-1, 1, 65_537)


class _Runs(NDArrayOperatorsMixin):
    """One matrix in each run."""

    def __init__(self, values: np.ndarray, noise: _Noise) -> None:
        self.values, self._noise = values, noise
        self.shape = values.shape[1:]

    @property
    def T(self) -> _Runs:
        return _Runs(self.values.swapaxes(1, 2), self._noise)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise NoBound(f"np.{ufunc.__name__} used this way")
        values = [self._of(operand) for operand in operands]
        if ufunc is not np.matmul:
            return _Runs(self._noise.rounded(ufunc(*values)), self._noise)
        a, b = values
        return _Runs(self._noise.rounded(a @ b, a.shape[-1], np.abs(a) @ np.abs(b)), self._noise)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is not np.linalg.norm or options or operands[1:]:
            raise NoBound(f"np.{function.__name__} within `sampled`")
        squares = np.sum(abs(self._noise.rounded(self.values**2)), axis=(1, 2), keepdims=True)
        squares = abs(self._noise.rounded(squares, self.values[0].size, squares))
        return np.sqrt(_Runs(squares, self._noise))

    def _of(self, operand: Value) -> np.ndarray:
        """A constant is rounded too, alike for all elements."""
        if isinstance(operand, _Runs):
            return operand.values
        return self._noise.around(np.asarray(operand, dtype=np.float64), 0.0)
