"""Tell numbers that were printed with too few digits from wrong ones."""

from __future__ import annotations

import math
from decimal import Decimal

import numpy as np

from optconform.reference.precision import Format

# Shorter numbers than this are exact values or wrong ones, and not what a `printf` left over.
_FEWEST_DIGITS = 3


def needed(format: Format) -> int:
    """The significant digits with which every number of the format reads back as itself."""
    return math.ceil(format.digits * math.log10(2)) + 1


def too_few(format: Format) -> str:
    count = needed(format)
    return f"the numbers have too few digits; print {count} significant digits, as %.{count}g does"


def _significant_and_decimals(numbers: np.ndarray) -> tuple[int, int]:
    finite = np.unique(numbers[np.isfinite(numbers) & (numbers != 0)])
    parts = [Decimal(repr(x)).normalize().as_tuple() for x in finite.tolist()]
    significant = max((len(part.digits) for part in parts), default=0)
    return significant, max((-int(part.exponent) for part in parts), default=0)


def printed_format(numbers: np.ndarray) -> Format:
    """A format as coarse as the printing: so many digits in all, and so many after the point."""
    significant, decimals = _significant_and_decimals(numbers)
    digits = math.floor((max(significant, _FEWEST_DIGITS) - 1) * math.log2(10)) + 1
    smallest = math.ceil(-max(decimals, _FEWEST_DIGITS) * math.log2(10))
    return Format(min(digits, 53), smallest, 1023, flushes_to_zero=True)


def are_few(numbers: np.ndarray, format: Format) -> bool:
    """Whether some of them are no numbers of the format, not even in their shortest form."""
    significant, decimals = _significant_and_decimals(numbers)
    smallest = np.abs(numbers[numbers != 0]).min(initial=np.inf)
    fixed_point = smallest < 10.0 ** (needed(format) - 1 - decimals)
    return significant >= _FEWEST_DIGITS and (significant < needed(format) - 1 or bool(fixed_point))
