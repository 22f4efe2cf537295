"""Each step's effective rate and decay, kept in a file so that memory does not grow with them."""

from __future__ import annotations

from typing import IO, Any, Callable, Iterator, NamedTuple

import numpy as np

from optconform.analysis.model import PARTS

RATE, DECAY = 0, 1
_BLOCK = 4096
# From an array of steps, counted from 0, to a figure or a truth for each.
Series = Callable[[np.ndarray], np.ndarray]


class Span(NamedTuple):
    """The steps at which something holds."""

    first: int
    last: int
    total: int


class Tape:
    """A row is indexed by `RATE` or `DECAY`, then by side, then by weight."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.steps = file, 0
        self.peaks = np.zeros((2, 2, len(PARTS)))
        # That of a weight, and that of the factor by which a decay multiplies it.
        self.rounding = self.factor_rounding = 0.0

    @property
    def least_decay(self) -> float:
        """A smaller one, or a smaller difference of two, may be rounding."""
        return max(8 * self.rounding, self.factor_rounding)

    def append(self, rows: np.ndarray) -> None:
        rows = np.nan_to_num(rows, posinf=0, neginf=0)
        self._file.seek(0, 2)
        self._file.write(rows.tobytes())
        self._file.flush()
        self.steps += len(rows)
        self.peaks = np.maximum(self.peaks, np.abs(rows).max(axis=0))

    def at(self, steps: Any, *index: int) -> np.ndarray:
        mapped = np.memmap(self._file, float, "r", shape=(self.steps, *self.peaks.shape))
        return np.array(mapped[(steps, *index)])

    def series(self, figure: int, side: int, weight: int) -> Series:
        return lambda steps: self.at(steps, figure, side, weight)

    def blocks(self, start: int = 0, end: int | None = None) -> Iterator[np.ndarray]:
        end = self.steps if end is None else min(end, self.steps)
        return (np.arange(x, min(x + _BLOCK, end)) for x in range(max(start, 0), end, _BLOCK))

    def where(self, holds: Series, start: int = 0, end: int | None = None) -> Span | None:
        span = None
        for block in self.blocks(start, end):
            found = block[holds(block)]
            if found.size:
                first, _, total = span or (int(found[0]), 0, 0)
                span = Span(first, int(found[-1]), total + found.size)
        return span

    def first(self, holds: Series, start: int = 0) -> int | None:
        found = (block[holds(block)] for block in self.blocks(start))
        return next((int(steps[0]) for steps in found if steps.size), None)
