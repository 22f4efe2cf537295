"""JSON as people really save it, with errors that name the place.

Numbers that were printed with too few digits are told from wrong ones.
"""

from __future__ import annotations

import collections
import json
import math
import re
import reprlib
import sys
from decimal import Decimal
from typing import Any, NoReturn

import numpy as np

from optconform.reference.precision import Format

from ..errors import TargetError

MOST_BYTES = 16 * 2**20
_NOT_FINITE = r"[+-]?(?:nan(?:\(\w{0,9}\))?|inf(?:inity)?|1\.#(?:inf|ind|qnan)0*)"
# Where a value can stand. A match inside a string changes only text that is never read.
_BARE = re.compile(rf"(?<=[\[,:\s]){_NOT_FINITE}(?=[,\]}}\s])", re.IGNORECASE)


def load(name: str) -> Node:
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise TargetError(f"cannot read {name}: {error.strerror}") from error
    if len(content) > MOST_BYTES:
        raise TargetError(f"{name} is larger than the limit of {MOST_BYTES // 2**20} MiB")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise TargetError(
            f"{name} is not UTF-8, -16 or -32 text: see byte {error.start}"
        ) from error
    if not text.strip():
        raise TargetError(f"{name} is empty")
    # JSON has no word for these, so each language prints its own.
    text = _BARE.sub(lambda match: _json_word(match[0]), text)
    try:
        return Node(
            json.loads(text, parse_int=_whole_number, object_pairs_hook=_without_twins), name, ""
        )
    except json.JSONDecodeError as error:
        unfinished = not text.rstrip().endswith("}") or error.pos >= len(text.rstrip())
        problem = "the JSON is cut short" if unfinished and text.lstrip()[0] == "{" else "not JSON"
        raise TargetError(
            f"{name}, line {error.lineno}, column {error.colno}: {problem} ({error.msg})"
        ) from error
    except RecursionError:
        raise TargetError(f"{name} nests deeper than a vector file can") from None
    except KeyError as error:
        raise TargetError(f"{name}: one object has the key {error!s:.60} twice") from error


def _whole_number(text: str) -> float:
    """Read an integer as a float, unless it is a long seed that only an int can hold."""
    return int(text) if 15 < len(text) < 300 else float(text)


def _json_word(spelling: str) -> str:
    infinite = "inf" in spelling.lower()
    return "-" * spelling.startswith("-") + "Infinity" if infinite else "NaN"


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in collections.Counter(key for key, _ in pairs).items():
        if count > 1:
            raise KeyError(key)
    return dict(pairs)


class Node:
    """A value that knows where it stands."""

    def __init__(self, value: Any, file: str, place: str) -> None:
        self.value, self.file, self.place = value, file, place

    def fail(self, problem: str) -> NoReturn:
        raise TargetError(f"{self.file}{self.place and ', at '}{self.place.lstrip('.')}: {problem}")

    def _of(self, kind: type, described: str) -> Any:
        if type(self.value) is not kind and (kind, type(self.value)) != (float, int):
            self.fail(f"expected {described}, found {reprlib.repr(self.value):.40}")
        return self.value

    def names(self) -> list[str]:
        return list(self._of(dict, "an object"))

    def __getitem__(self, key: str) -> Node:
        if key not in self.names():
            self.fail(f"{key!r} is missing")
        return Node(self.value[key], self.file, f"{self.place}.{key}")

    def items(self, count: int | None = None, most: int = 2**16) -> list[Node]:
        found = len(self._of(list, "a list"))
        if count is not None and found != count:
            self.fail(f"expected {count} entries, found {found}")
        if found > most:
            self.fail(f"{found} entries are more than the limit of {most}")
        return [Node(item, self.file, f"{self.place}[{i}]") for i, item in enumerate(self.value)]

    def text(self) -> str:
        return str(self._of(str, "text"))

    def flag(self) -> bool:
        return bool(self.value if self.value in (0, 1) else self._of(bool, "true or false"))

    def number(self, finite: bool = True) -> float:
        """Read a number. For NaN, JavaScript writes null and others write its name in quotes."""
        if not finite and self.value is None:
            return math.nan
        if (
            not finite
            and isinstance(self.value, str)
            and re.fullmatch(_NOT_FINITE, self.value, re.I)
        ):
            return float(_json_word(self.value))
        if finite and not math.isfinite(self._of(float, "a number")):
            self.fail(f"expected a finite number, found {self.value}")
        return float(self._of(float, "a number"))

    def integer(self, low: float, high: float) -> int:
        if not (self.number().is_integer() and low <= self.value <= high):
            self.fail(f"expected a whole number from {low} to {high}, found {self.value:g}")
        return int(self.value)

    def array(self, shape: tuple[int, ...], finite: bool = True) -> np.ndarray:
        """Read a flat list in row order, or a list of rows."""
        if len(shape) > 1 and self._of(list, "a list") and isinstance(self.value[0], list):
            return np.array([row.array(shape[1:], finite) for row in self.items(shape[0])])
        return np.reshape([x.number(finite) for x in self.items(int(np.prod(shape)))], shape)


# Shorter numbers than this are exact values or wrong ones, and not what a `printf` left over.
_FEWEST_DIGITS = 3


def digits_needed(format: Format) -> int:
    """Return how many significant digits make every number of the format read back as itself."""
    return math.ceil(format.digits * math.log10(2)) + 1


def too_few_digits(format: Format) -> str:
    count = digits_needed(format)
    return f"the numbers have too few digits; print {count} significant digits, as %.{count}g does"


def _significant_and_decimals(numbers: np.ndarray) -> tuple[int, int]:
    finite = np.unique(numbers[np.isfinite(numbers) & (numbers != 0)])
    parts = [Decimal(repr(x)).normalize().as_tuple() for x in finite.tolist()]
    significant = max((len(part.digits) for part in parts), default=0)
    return significant, max((-int(part.exponent) for part in parts), default=0)


def printed_format(numbers: np.ndarray) -> Format:
    """Return a format that is as coarse as these numbers were printed."""
    significant, decimals = _significant_and_decimals(numbers)
    digits = math.floor((max(significant, _FEWEST_DIGITS) - 1) * math.log2(10)) + 1
    smallest = math.ceil(-max(decimals, _FEWEST_DIGITS) * math.log2(10))
    return Format(min(digits, 53), smallest, 1023, flushes_to_zero=True)


def has_few_digits(numbers: np.ndarray, format: Format) -> bool:
    """Whether some of them are no numbers of the format, not even in their shortest form."""
    significant, decimals = _significant_and_decimals(numbers)
    smallest = np.abs(numbers[numbers != 0]).min(initial=np.inf)
    fixed_point = smallest < 10.0 ** (digits_needed(format) - 1 - decimals)
    return significant >= _FEWEST_DIGITS and (
        significant < digits_needed(format) - 1 or bool(fixed_point)
    )
