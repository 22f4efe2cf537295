"""Float64 scalars: NumPy's where the value is known, which costs no op, and tensors otherwise."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

_NUMBERS = (int, float, np.generic)


def _is_tensor(value: Any) -> bool:
    """TensorFlow's own test takes as long to refuse a number as an eager op takes to run."""
    return not isinstance(value, _NUMBERS) and tf.is_tensor(value)


def float64(value: Any) -> Any:
    """From a number, tensor, variable or callable."""
    value = value() if callable(value) else value
    if not isinstance(value, _NUMBERS):
        value = tf.convert_to_tensor(value)
        if not tf.executing_eagerly():
            return tf.cast(value, tf.float64)
    return np.float64(value)


def cast(value: Any, dtype: Any) -> Any:
    if _is_tensor(value):
        return tf.cast(value, dtype)
    return tf.constant(dtype.as_numpy_dtype(value))


def rounded(beta: Any, dtype: Any) -> Any:
    """`beta` as `dtype` holds it, but never 1."""
    beta, narrow = float64(beta), dtype.as_numpy_dtype
    beta = float64(tf.cast(beta, dtype) if _is_tensor(beta) else narrow(beta))
    return where(beta < 1, beta, 1 - float(np.finfo(narrow).epsneg))


def where(condition: Any, then: Any, otherwise: Any) -> Any:
    if _is_tensor(condition):
        return tf.where(condition, cast(then, tf.float64), cast(otherwise, tf.float64))
    return float64(then if condition else otherwise)


def sqrt(value: Any) -> Any:
    return tf.sqrt(value) if _is_tensor(value) else np.sqrt(value)


def log(value: Any) -> Any:
    return tf.math.log(value) if _is_tensor(value) else np.log(value)
