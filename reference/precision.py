"""Floating-point formats, and which of them a port may compute in."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Mapping

import numpy as np


@dataclass(frozen=True)
class Format:
    """A binary floating-point type."""

    digits: int
    min_exponent: int
    max_exponent: int
    flushes_to_zero: bool

    smallest_normal: float = field(init=False, repr=False)
    largest: float = field(init=False, repr=False)
    # The relative error of one rounding, here and in the float64 reference.
    unit: float = field(init=False, repr=False)
    # The absolute error of one underflow.
    floor: float = field(init=False, repr=False)

    def __post_init__(self) -> None:
        smallest, last_place = 2.0**self.min_exponent, 2.0 ** (1 - self.digits)
        vars(self).update(
            smallest_normal=smallest,
            largest=(2 - last_place) * 2.0**self.max_exponent,
            unit=2.0**-self.digits + 2.0**-53,
            floor=smallest * (1 if self.flushes_to_zero else last_place),
        )

    def error(self, values: np.ndarray) -> np.ndarray:
        """The most that storing these values in this format can change them."""
        size = np.abs(values)
        return np.where(size > self.largest, np.inf, self.unit * size + self.floor)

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
# TF32, in which NVIDIA's cards take the factors of a float32 matrix product.
TENSOR_FLOAT = Format(11, -126, 127, flushes_to_zero=True)


@dataclass(frozen=True)
class Precision:
    """The formats of the stored weight, of per-element arithmetic, and of scalar coefficients."""

    weight: Format
    elements: Format
    scalars: Format
    # Slots that the port stores in a narrower format than it computes in.
    slots: Mapping[str, Format] = field(default_factory=dict)
    # The port computes with a weight that is one rounding away from the one that it shows.
    hides_weight: bool = False
    # It rounds gradients to this format, or else takes them bit for bit.
    gradients: Format | None = None
    # Its device may cut the factors of a matrix product to this format.
    products: Format | None = None

    def error_as_factor(self, values: np.ndarray) -> np.ndarray | float:
        """Some devices cut the digits off, which can lose twice as much as rounding does."""
        return 2 * self.products.error(values) if self.products else 0.0

    @property
    def fewest_digits(self) -> float:
        return min(format.digits for format in (self.weight, *self.slots.values()))

    @classmethod
    def conforming(cls, dtype: str) -> Precision:
        """What conformance allows: scalars in float32 or the weight's type, whichever is worse."""
        weight = FORMATS[dtype]
        return cls(weight, weight, min(weight, FORMATS["float32"], key=lambda f: f.digits))

    @classmethod
    def narrowed(cls, dtype: str) -> Precision:
        """That of a port which computes in float32, whatever the weights are."""
        single = FORMATS["float32"]
        if FORMATS[dtype].digits <= single.digits:
            return cls.conforming(dtype)
        return cls(single, single, single, hides_weight=True, gradients=single)

    @classmethod
    def careful(cls, dtype: str) -> Precision:
        """What a port without hazards reaches: float64 scalars, and at least float32's range."""
        weight = FORMATS[dtype]
        wide = max(weight, FORMATS["float32"], key=lambda f: f.max_exponent)
        return cls(weight, replace(wide, digits=weight.digits), FORMATS["float64"])
