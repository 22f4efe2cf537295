"""How each element-wise operation passes on the errors of its operands, and what it adds."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np

from .precision import Format

# A port may order its arithmetic otherwise than the rule does. This is the only allowance made.
REORDERING_FACTOR = 2.0

# Sums and products of numbers this short are exact in every format and in every order.
_EXACT_DIGITS = 5

# A float, an array or a `Bounded`: formulas do not know which.
Value = Any


def operate(ufunc: np.ufunc, values: Any, errors: Any, format: Format) -> tuple[Value, Value]:
    """The result of one operation in `format`, and its error."""
    result = ufunc(*values)
    error = PROPAGATION[ufunc](result, *values, *errors)
    if ufunc not in ROUNDING:
        return result * 1.0, error
    return result, error + rounding(ufunc, values, result, error, format)


_remembered = functools.lru_cache(maxsize=1 << 16)(operate)


def operate_on_scalars(ufunc: np.ufunc, values: Any, errors: Any, format: Format) -> Any:
    """A rule's coefficients are worked out alike in case after case."""
    # Zeros are not remembered, because a key would confuse their two signs.
    is_key = all(isinstance(x, (int, float)) for x in values + errors) and all(values)
    return (_remembered if is_key else operate)(ufunc, values, errors, format)


def rounding(
    ufunc: np.ufunc, values: Any, result: Value, inherited: Value, format: Format
) -> Value:
    size = abs(result)
    error = format.unit * size + format.floor
    if ufunc is np.power:
        # Ports multiply step by step, or go through exp and log.
        steps = abs(values[1]) + 2 * abs(np.log(size + format.floor))
        is_zero = (values[0] == 0) & (inherited == 0)
        error = np.where(is_zero, 0.0, error + steps * format.unit * size)[()]
    elif not _all(inherited):
        digits = np.frexp(result)[0] * 2**_EXACT_DIGITS
        in_range = (size >= format.smallest_normal) | (size == 0)
        error = np.where((inherited == 0) & (digits == np.rint(digits)) & in_range, 0.0, error)
    overflows = size + inherited > format.largest
    return np.where(overflows, np.inf, error) if _any(overflows) else error


def _any(flags: Value) -> bool:
    """Several times faster than np.any on the small arrays of a check."""
    return bool(np.count_nonzero(flags) if isinstance(flags, np.ndarray) else flags)


def _all(values: Value) -> bool:
    return bool(
        np.count_nonzero(values) == values.size if isinstance(values, np.ndarray) else values
    )


def _quotient(result: Value, a: Value, b: Value, da: Value, db: Value) -> Value:
    return (da + abs(result) * db) / np.maximum(abs(b) - db, 0)


def _root(result: Value, a: Value, da: Value) -> Value:
    return np.fmin(da / (result + np.sqrt(np.maximum(a - da, 0))), np.sqrt(da))


def _logarithm(result: Value, a: Value, da: Value) -> Value:
    return -np.log1p(-np.minimum(da / abs(a), 1))


def _power(result: Value, a: Value, b: Value, da: Value, db: Value) -> Value:
    in_exponent = (abs(b) + db) * _logarithm(None, a, da) + abs(np.log(abs(a))) * db
    return np.where(abs(a) > da, abs(result) * np.expm1(in_exponent), (da > 0) * (2 * da) ** b)


def _choice(result: Value, a: Value, b: Value, da: Value, db: Value) -> Value:
    """The operand that was passed over counts only as far as it could have been chosen."""
    return np.maximum(*(dx - abs(x - result) / REORDERING_FACTOR for x, dx in ((a, da), (b, db))))


def _in_doubt(distance: Value, error: Value) -> Value:
    """Whether rounding can carry a value across a discontinuity `distance` away."""
    return 1.0 * ~((error == 0) | (abs(distance) > REORDERING_FACTOR * error))


def _comparison(result: Value, a: Value, b: Value, da: Value, db: Value) -> Value:
    return _in_doubt(a - b, da + db)


# Each entry takes the result, the operands, then the operands' errors.
ROUNDING: dict[np.ufunc, Callable[..., Value]] = {
    np.add: lambda result, a, b, da, db: da + db,
    np.subtract: lambda result, a, b, da, db: da + db,
    np.multiply: lambda result, a, b, da, db: abs(a) * db + (abs(b) + db) * da,
    np.true_divide: _quotient,
    np.square: lambda result, a, da: (2 * abs(a) + da) * da,
    np.sqrt: _root,
    np.power: _power,
    np.log1p: lambda result, a, da: _logarithm(result, 1 + a, da),
    np.reciprocal: lambda result, a, da: _quotient(result, 1, a, 0, da),
    np.arctan: lambda result, a, da: da,
    np.sin: lambda result, a, da: da,
    np.exp: lambda result, a, da: result * np.expm1(da),
    np.log: _logarithm,
    np.cos: lambda result, a, da: da,
    np.tanh: lambda result, a, da: da,
}
PROPAGATION: dict[np.ufunc, Callable[..., Value]] = {
    **ROUNDING,
    np.negative: lambda result, a, da: da,
    np.absolute: lambda result, a, da: da,
    np.maximum: _choice,
    np.minimum: _choice,
    np.remainder: lambda result, a, b, da, db: da + abs(a // b) * db,
    np.sign: lambda result, a, da: 2 * _in_doubt(a, da),
    np.greater: _comparison,
    np.greater_equal: _comparison,
    np.less: _comparison,
    np.less_equal: _comparison,
    np.equal: _comparison,
    np.not_equal: _comparison,
    np.logical_and: lambda result, a, b, da, db: np.maximum(da, db),
    np.logical_or: lambda result, a, b, da, db: np.maximum(da, db),
}
