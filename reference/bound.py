"""Numbers that carry a bound on their own rounding error.

A rule's formulas run unchanged on `Bounded` operands. Each operation passes on the error of its
operands and adds one rounding of its own.
"""

from __future__ import annotations

from typing import Any, Callable

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .precision import Format, Precision

# A port may order its arithmetic otherwise than the rule does. This is the only allowance made.
REORDERING_FACTOR = 2.0

# Sums and products of numbers this short are exact in every format and in every order.
_EXACT_DIGITS = 5

# A float, an array or a `Bounded`: formulas do not know which.
Value = Any


class Bounded(NDArrayOperatorsMixin):
    """A float64 value, and how far from it a computation at `precision` can end."""

    __slots__ = ("error", "is_scalar", "precision", "value")

    def __init__(
        self, value: Value, error: Value, precision: Precision, is_scalar: bool = False
    ) -> None:
        self.value = value
        self.error = error
        self.precision = precision
        self.is_scalar = is_scalar

    @classmethod
    def exact(cls, values: Value, precision: Precision) -> Bounded:
        """Weights or gradients, which the port receives bit for bit."""
        return cls(np.asarray(values, dtype=np.float64), 0.0, precision)

    @classmethod
    def stored(cls, values: Value, precision: Precision) -> Bounded:
        """Values that the port rounds to the format of its arithmetic."""
        values = np.asarray(values, dtype=np.float64)
        return cls(values, np.abs(precision.elements.round(values) - values), precision)

    @classmethod
    def scalar(cls, value: float, precision: Precision) -> Bounded:
        """A hyperparameter, which the port rounds on arrival."""
        error = abs(precision.scalars.round(value) - value)
        return cls(np.float64(value), error, precision, is_scalar=True)

    def rounded(self, format: Format | None) -> Bounded:
        """These values after a port may have stored them in `format`."""
        if format is None:
            return self
        return Bounded(self.value, self.error + format.error(self.value), self.precision)

    @property
    def bound(self) -> np.ndarray:
        """How far a correct port's stored weight can be from `value`."""
        weight = self.precision.weight
        storing = weight.unit * np.abs(self.value) + weight.floor * (self.value != 0)
        bound = REORDERING_FACTOR * np.maximum(self.error, storing)
        return np.where(np.isnan(bound), np.inf, bound)

    def __bool__(self) -> bool:
        if np.any(self.error):
            raise TypeError("rounding can decide this condition either way: use np.where, not if")
        return bool(self.value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc not in _PROPAGATION:
            raise TypeError(
                f"no error bound is known for np.{ufunc.__name__} used this way. A rule works "
                "element by element, not in place, with np.where and "
                + ", ".join(sorted(known.__name__ for known in _PROPAGATION))
            )
        values, errors = zip(*map(_split, operands))
        result = ufunc(*values)
        error = _PROPAGATION[ufunc](result, *values, *errors)
        if ufunc in _ROUNDING:
            # A power can go through the logarithm of its base, which is then a scalar too.
            decided_by = operands[:1] if ufunc is np.power else operands
            format = self.precision.scalars if _all_scalar(decided_by) else self.precision.elements
            error = error + _rounding(ufunc, values, result, error, format)
        return Bounded(result * 1.0, error, self.precision, _all_scalar(operands))

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is np.sum:
            return self._sum(*operands[1:], **options)
        if function is not np.where:
            raise TypeError(f"no error bound is known for np.{function.__name__}")
        (test, doubt), (a, a_error), (b, b_error) = map(_split, operands)
        either_side = np.abs(a - b) + np.maximum(a_error, b_error)
        error = np.where(doubt, either_side, np.where(test, a_error, b_error))
        return Bounded(np.where(test, a, b), error, self.precision, _all_scalar(operands))

    def _sum(self, axis: Any = None, keepdims: bool = False) -> Bounded:
        """The terms may be added in any order."""
        value, format = np.sum(self.value, axis, keepdims=keepdims), self.precision.elements
        sizes, errors = (
            np.sum(np.broadcast_to(terms, np.shape(self.value)), axis, keepdims=keepdims)
            for terms in (np.abs(self.value), self.error)
        )
        additions = max(np.size(self.value) // max(np.size(value), 1) - 1, 0)
        return Bounded(value, errors + additions * format.error(sizes + errors), self.precision)


def _rounding(
    ufunc: np.ufunc, values: Any, result: Value, inherited: Value, format: Format
) -> Value:
    size = np.abs(result)
    rounding = format.unit * size + format.floor
    if ufunc is np.power:
        # Ports multiply step by step, or go through exp and log.
        steps = np.abs(values[1]) + 2 * np.abs(np.log(size + format.floor))
        rounding = rounding + steps * format.unit * size
    elif not np.all(inherited):
        short = np.frexp(result)[0] * 2**_EXACT_DIGITS % 1 == 0
        in_range = (size >= format.smallest_normal) | (size == 0)
        rounding = np.where((inherited == 0) & short & in_range, 0.0, rounding)
    overflows = size + inherited > format.largest
    return np.where(overflows, np.inf, rounding) if overflows.any() else rounding


def _all_scalar(operands: Any) -> bool:
    return all(getattr(operand, "is_scalar", True) for operand in operands)


def _split(operand: Value) -> tuple[Value, Value]:
    return (operand.value, operand.error) if isinstance(operand, Bounded) else (operand, 0.0)


def _quotient(result: Value, a: Value, b: Value, da: Value, db: Value) -> Value:
    return (da + np.abs(result) * db) / np.maximum(np.abs(b) - db, 0)


def _root(result: Value, a: Value, da: Value) -> Value:
    return np.fmin(da / (result + np.sqrt(np.maximum(a - da, 0))), np.sqrt(da))


def _logarithm(result: Value, a: Value, da: Value) -> Value:
    return -np.log1p(-np.minimum(da / np.abs(a), 1))


def _power(result: Value, a: Value, b: Value, da: Value, db: Value) -> Value:
    in_exponent = (np.abs(b) + db) * _logarithm(None, a, da) + np.abs(np.log(np.abs(a))) * db
    return np.where(np.abs(a) > da, np.abs(result) * np.expm1(in_exponent), (2 * da) ** b)


def _in_doubt(distance: Value, error: Value) -> Value:
    """Whether rounding can carry a value across a discontinuity `distance` away."""
    return 1.0 * ~((error == 0) | (np.abs(distance) > REORDERING_FACTOR * error))


def _comparison(result: Value, a: Value, b: Value, da: Value, db: Value) -> Value:
    return _in_doubt(a - b, da + db)


# Each entry takes the result, the operands, then the operands' errors.
_ROUNDING: dict[np.ufunc, Callable[..., Value]] = {
    np.add: lambda result, a, b, da, db: da + db,
    np.subtract: lambda result, a, b, da, db: da + db,
    np.multiply: lambda result, a, b, da, db: np.abs(a) * db + (np.abs(b) + db) * da,
    np.true_divide: _quotient,
    np.square: lambda result, a, da: (2 * np.abs(a) + da) * da,
    np.sqrt: _root,
    np.power: _power,
    np.exp: lambda result, a, da: result * np.expm1(da),
    np.log: _logarithm,
    np.cos: lambda result, a, da: da,
    np.tanh: lambda result, a, da: da,
}
_PROPAGATION: dict[np.ufunc, Callable[..., Value]] = {
    **_ROUNDING,
    np.negative: lambda result, a, da: da,
    np.absolute: lambda result, a, da: da,
    np.maximum: lambda result, a, b, da, db: np.maximum(da, db),
    np.minimum: lambda result, a, b, da, db: np.maximum(da, db),
    np.remainder: lambda result, a, b, da, db: da + np.abs(a // b) * db,
    np.sign: lambda result, a, da: 2 * _in_doubt(a, da),
    np.greater: _comparison,
    np.greater_equal: _comparison,
    np.less: _comparison,
    np.less_equal: _comparison,
}
