"""Numbers that carry a bound on their own rounding error.

A rule's formulas run unchanged on `Bounded` operands. Each operation passes on the error of its
operands and adds one rounding of its own.
"""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import reductions
from .precision import Format, Precision
from .propagation import PROPAGATION, REORDERING_FACTOR, operate, operate_on_scalars

# A float, an array or a `Bounded`: formulas do not know which.
Value = Any


class NoBound(TypeError):
    """A rule does something whose rounding error is not known."""

    def __init__(self, what: str) -> None:
        names = sorted({f.__name__ for f in (*PROPAGATION, *_FUNCTIONS, np.matmul)})
        super().__init__(
            f"no error bound is known for {what}. A rule changes nothing in place, and may use "
            f"NumPy's {', '.join(names)}. Wrap an iteration in `reference.sampled`."
        )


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
        error = _rounding_of(float(value), precision.scalars)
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

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.value)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.size(self.value))

    @property
    def T(self) -> Bounded:
        return self._rearranged(np.transpose)

    def reshape(self, *shape: Any) -> Bounded:
        return self._rearranged(lambda array: array.reshape(*shape))

    def __getitem__(self, index: Any) -> Bounded:
        return self._rearranged(lambda array: array[index])

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "mean", "max", "min", "clip", "ravel"):
            return functools.partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        raise NoBound(f"an array's .{name}")

    def __bool__(self) -> bool:
        if np.any(self.error):
            raise TypeError("rounding can decide this condition either way: use np.where, not if")
        return bool(self.value)

    def __float__(self) -> float:
        raise NoBound("float() and the module math, which drop the error")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise NoBound("a conversion to a plain array, which drops the error")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise NoBound(f"np.{ufunc.__name__} used this way")
        if ufunc is np.matmul:
            (a, da), (b, db) = map(spread, operands)
            da, db = (dx + self.precision.error_as_factor(x) for x, dx in ((a, da), (b, db)))
            product = reductions.matrix_product(a, b, da, db, self.precision.elements)
            return Bounded(*product, self.precision)
        ufunc = _LOGICAL.get(ufunc, ufunc)
        if ufunc not in PROPAGATION:
            raise NoBound(f"np.{ufunc.__name__}")
        values, errors, is_scalar = _taken_apart(operands)
        # A power can go through the logarithm of its base, which is then a scalar too.
        narrow = _all_scalar(operands[:1]) if ufunc is np.power else is_scalar
        format = self.precision.scalars if narrow else self.precision.elements
        value, error = (operate_on_scalars if is_scalar else operate)(ufunc, values, errors, format)
        return Bounded(value, error, self.precision, is_scalar)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            raise NoBound(f"{function.__module__.replace('numpy', 'np')}.{function.__name__}")
        return _FUNCTIONS[function](*operands, **options)

    def _rearranged(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Bounded:
        value, error = (function(array, *args, **kwargs) for array in spread(self))
        return Bounded(value, error, self.precision, self.is_scalar)


def scalar_like(x: Value, number: float, within: float = 0.0) -> Value:
    """A constant that a port rounds as it does its hyperparameters, or has only `within` this."""
    if not isinstance(x, Bounded):
        return np.float64(number)
    scalar = Bounded.scalar(number, x.precision)
    return Bounded(scalar.value, max(scalar.error, within), x.precision, is_scalar=True)


def inexact(x: Value) -> Value:
    """Values that a port may reach by way of a division, and so not exactly, short as they are."""
    if not isinstance(x, Bounded):
        return x
    return Bounded(x.value, x.error + x.precision.elements.unit * abs(x.value), x.precision)


def spread(operand: Value) -> tuple[np.ndarray, np.ndarray]:
    """The value, and an error of the same shape."""
    value, error = _split(operand)
    return np.asarray(value), np.broadcast_to(error, np.shape(value))


@functools.lru_cache(maxsize=1024)
def _rounding_of(number: float, format: Format) -> Value:
    return abs(format.round(number) - number)


def _split(operand: Value) -> tuple[Value, Value]:
    return (operand.value, operand.error) if isinstance(operand, Bounded) else (operand, 0.0)


def _taken_apart(operands: Any) -> tuple[tuple[Value, ...], tuple[Value, ...], bool]:
    """The values, the errors, and whether all are scalars. One loop, for it runs so often."""
    values: tuple[Value, ...] = ()
    errors: tuple[Value, ...] = ()
    is_scalar = True
    for x in operands:
        if isinstance(x, Bounded):
            values, errors = (*values, x.value), (*errors, x.error)
            is_scalar = is_scalar and x.is_scalar
        else:
            values, errors = (*values, x), (*errors, 0.0)
    return values, errors, is_scalar


def _all_scalar(operands: Any) -> bool:
    return not [x for x in operands if isinstance(x, Bounded) and not x.is_scalar]


def _where(*operands: Value) -> Bounded:
    (test, doubt), (a, a_error), (b, b_error) = map(_split, operands)
    either_side = np.abs(a - b) + np.maximum(a_error, b_error)
    error = np.where(doubt, either_side, np.where(test, a_error, b_error))
    precision = next(x.precision for x in operands if isinstance(x, Bounded))
    return Bounded(np.where(test, a, b), error, precision, _all_scalar(operands))


def _reduction(reduce: Callable[..., tuple[Value, Value]]) -> Callable[..., Bounded]:
    def reduced(a: Bounded, axis: Any = None, keepdims: bool = False) -> Bounded:
        value, error = reduce(*spread(a), a.precision.elements, axis=axis, keepdims=keepdims)
        return Bounded(value, error, a.precision)

    return reduced


def _mean(a: Bounded, axis: Any = None, keepdims: bool = False) -> Value:
    total: Value = np.sum(a, axis=axis, keepdims=keepdims)
    return total / (a.size // max(total.size, 1))


def _norm(a: Bounded, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Value:
    if ord not in (None, "fro") and (ord != 2 or (a.ndim > 1 and not isinstance(axis, int))):
        raise NoBound(f"np.linalg.norm with ord={ord!r}")
    return np.sqrt(np.sum(a * a, axis=axis, keepdims=keepdims))


def _clip(a: Value, a_min: Value = None, a_max: Value = None) -> Value:
    a = a if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


def _rearranging(function: Callable[..., Any]) -> Callable[..., Bounded]:
    return lambda a, *args, **kwargs: a._rearranged(function, *args, **kwargs)


def _outer(a: Value, b: Value) -> Value:
    return np.reshape(a, (-1, 1)) * np.reshape(b, (1, -1))


def _of_shape_alone(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, *args: function(a.value, *args)


# Conditions are held as floats, which `&` and `|` would refuse.
_LOGICAL: dict[Any, Any] = {np.bitwise_and: np.logical_and, np.bitwise_or: np.logical_or}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.sum: _reduction(reductions.total),
    np.mean: _mean,
    np.linalg.norm: _norm,
    np.outer: _outer,
    **{f: _reduction(reductions.extreme(f)) for f in (np.max, np.min, np.amax, np.amin)},
    **{f: _of_shape_alone(f) for f in (np.shape, np.ndim, np.size, np.zeros_like, np.ones_like)},
    **{
        f: _rearranging(f)
        for f in (np.transpose, np.swapaxes, np.reshape, np.ravel, np.expand_dims, np.broadcast_to)
    },
}
