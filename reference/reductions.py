"""The errors of operations that combine many elements. Each gives the value, then its error."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np

from .precision import FORMATS, Format

Array = Any
_SINGLE = FORMATS["float32"]
# In 16 bits, a sum may take this many terms in a row before it goes on in pairs or in float32.
# One that does neither stalls, as 2048 + 1 does in float16, and is wrong.
_TERMS_IN_A_ROW = 16


def adding(terms: int, sizes: Array, format: Format) -> Array:
    """The error of adding so many terms in any order, whose absolute values come to `sizes`."""
    additions = max(terms - 1, 0)
    if format.digits >= _SINGLE.digits or additions <= _TERMS_IN_A_ROW:
        error = additions * format.error(sizes)
    else:
        narrow = _TERMS_IN_A_ROW + math.log2(terms / _TERMS_IN_A_ROW)
        error = narrow * format.error(sizes) + additions * _SINGLE.error(sizes)
    return np.where(sizes * additions == 0, 0.0, error)


def total(a: Array, da: Array, format: Format, **axes: Any) -> tuple[Array, Array]:
    value, error = np.sum(a, **axes), np.sum(da, **axes)
    terms = np.size(a) // max(np.size(value), 1)
    return value, error + adding(terms, np.sum(np.abs(a), **axes) + error, format)


def extreme(pick: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
    return lambda a, da, format, **axes: (pick(a, **axes), np.max(da, **axes))


def matrix_product(a: Array, b: Array, da: Array, db: Array, format: Format) -> tuple[Array, Array]:
    sizes, error = np.abs(a) @ np.abs(b), np.abs(a) @ db + da @ (np.abs(b) + db)
    return a @ b, error + adding(np.shape(a)[-1] + 1, sizes + error, format)
