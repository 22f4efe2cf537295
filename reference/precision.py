"""Floating-point formats, and which of them a port may compute in."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Format:
    """A binary floating-point type."""

    digits: int
    min_exponent: int
    max_exponent: int
    flushes_to_zero: bool

    @property
    def unit(self) -> float:
        """The relative error of one rounding, here and in the float64 reference."""
        return 2.0**-self.digits + 2.0**-53

    @property
    def smallest_normal(self) -> float:
        return 2.0**self.min_exponent

    @property
    def floor(self) -> float:
        """The absolute error of one underflow."""
        return self.smallest_normal * (1 if self.flushes_to_zero else 2.0 ** (1 - self.digits))

    @property
    def largest(self) -> float:
        return (2 - 2.0 ** (1 - self.digits)) * 2.0**self.max_exponent

    def round(self, values: np.ndarray | float) -> np.ndarray:
        """The nearest numbers of this format, as float64. NumPy has no bfloat16 to cast to."""
        values = np.asarray(values, dtype=np.float64)
        exponent = np.maximum(np.frexp(values)[1], self.min_exponent + 1) - self.digits
        return np.asarray(np.ldexp(np.rint(np.ldexp(values, -exponent)), exponent))


FORMATS = {
    "float16": Format(11, -14, 15, flushes_to_zero=False),
    "bfloat16": Format(8, -126, 127, flushes_to_zero=True),
    "float32": Format(24, -126, 127, flushes_to_zero=True),
    "float64": Format(53, -1022, 1023, flushes_to_zero=True),
}


@dataclass(frozen=True)
class Precision:
    """The formats of the stored weight, of per-element arithmetic, and of scalar coefficients."""

    weight: Format
    elements: Format
    scalars: Format

    @classmethod
    def conforming(cls, dtype: str) -> Precision:
        """What conformance allows: scalars in float32 or the weight's type, whichever is worse."""
        weight = FORMATS[dtype]
        return cls(weight, weight, min(weight, FORMATS["float32"], key=lambda f: f.digits))

    @classmethod
    def careful(cls, dtype: str) -> Precision:
        """What a port without hazards reaches: float64 scalars, and at least float32's range."""
        weight = FORMATS[dtype]
        wide = max(weight, FORMATS["float32"], key=lambda f: f.max_exponent)
        return cls(weight, replace(wide, digits=weight.digits), FORMATS["float64"])
