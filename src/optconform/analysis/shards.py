"""The ways in which weights can lie on several ranks."""

from __future__ import annotations

import enum
import itertools
from dataclasses import dataclass, replace
from typing import Iterator, Optional, Sequence, Tuple

import numpy as np

from .trial import Trial

# For each axis of the mesh, the weight's axis that it splits, or None where it holds replicas.
# In place of all that, None is an ordinary array of which each rank has its own copy.
Split = Optional[Tuple[Optional[int], ...]]
Shape = Tuple[int, ...]

_ROWS, _COLUMNS, _COPIES = (0,), (-1,), (None,)
# Factored state starts at this length of a side.
_LONG = 128


class Engine(enum.Enum):
    """What shards the weights, where the suite does not place them itself."""

    # It wraps a model, and makes the gradients in a backward pass.
    MODEL = enum.auto()
    # It gives each rank an optimizer for only some of the weights.
    PARTITION = enum.auto()


@dataclass(frozen=True)
class Sharding:
    mesh: tuple[int, ...]
    # One for each weight.
    splits: Sequence[Split]
    engine: Engine | None = None
    is_seeded_apart: bool = False

    @property
    def ranks(self) -> int:
        return int(np.prod(self.mesh))

    def axes(self, variable: int, shape: Shape) -> list[int | None]:
        split = self.splits[variable] or [None] * len(self.mesh)
        return [None if axis is None else axis % len(shape) for axis in split]

    def pieces(self, variable: int, shape: Shape) -> Iterator[tuple[slice, ...]]:
        """What each rank holds. All pieces are as long as the first, until the weight runs out."""
        for place in itertools.product(*map(range, self.mesh)):
            spans = [range(side) for side in shape]
            for axis, count, position in zip(self.axes(variable, shape), self.mesh, place):
                if axis is not None:
                    length = -(-len(spans[axis]) // count)
                    spans[axis] = spans[axis][position * length : (position + 1) * length]
            yield tuple(slice(span.start, span.stop) for span in spans)

    def is_even(self, trial: Trial) -> bool:
        return all(
            len({weight.start[piece].shape for piece in self.pieces(i, weight.shape)}) == 1
            for i, weight in enumerate(trial.weights)
        )


def placements(ranks: int) -> dict[str, Sequence[tuple[Shape, Split]]]:
    """By name, some weights and how they lie."""
    even, odd, long = 4 * ranks, 4 * ranks + 1, -(-_LONG // ranks) * ranks
    matrix, vector, kernel = (even, 6 * ranks), (even,), (even, 2 * ranks, 3, 3)
    found: dict[str, Sequence[tuple[Shape, Split]]] = {
        "rows": [(matrix, _ROWS), (vector, _COLUMNS), (kernel, _ROWS)],
        "columns": [(matrix, _COLUMNS), (kernel, (1,))],
        "uneven": [((odd, 7), _ROWS), ((odd,), _COLUMNS), ((7, odd), _COLUMNS)],
        "empty": [((1, 7), _ROWS), (matrix, _ROWS), ((1,), _COLUMNS)],
        "mixed": [(matrix, _ROWS), (vector, _COPIES), (matrix, _COLUMNS), (matrix, _COPIES)],
        "partly": [(matrix, _ROWS), (vector, None), (matrix, None)],
        "large": [((long + ranks, long), _ROWS), ((long, long + ranks), _COLUMNS)],
    }
    if ranks >= 4 and ranks % 2 == 0:
        found["grid"] = [(matrix, (0, -1)), (matrix, (None, 0)), (vector, (-1, -1))]
    return found


def sharding_of(splits: Sequence[Split], ranks: int) -> Sharding:
    is_grid = any(split and len(split) == 2 for split in splits)
    return Sharding((2, ranks // 2) if is_grid else (ranks,), splits)


def tilted(trial: Trial) -> Trial:
    """Rows and columns get scales of their own, or a shard would look like its whole weight."""

    def tilt(values: np.ndarray, step: int, steepness: int) -> np.ndarray:
        # Powers of two need no rounding. The slope changes, since most optimizers ignore a scale.
        places = [np.arange(side) * 4 // side for side in values.shape[:2]]
        first, *others = np.meshgrid(*places, indexing="ij", sparse=True)
        powers = ((first + step // 2) % 4 - sum(others)) // steepness
        scales = 2.0 ** np.reshape(powers, np.shape(powers) + (1,) * (values.ndim - 2))
        return np.asarray(values * scales / 2)

    started = trial.starting_at([tilt(weight.start, 4, 2) for weight in trial.weights])
    return started.with_gradients(lambda step, _, gradient: tilt(gradient, step, 1))


def own_share(trial: Trial, pieces: Sequence[tuple[slice, ...]]) -> Trial:
    """The trial on one rank's `pieces`, as if they were whole weights."""
    weights = [
        replace(weight, start=weight.start[piece], zeroed=weight.zeroed[piece])
        for weight, piece in zip(trial.weights, pieces)
    ]
    return replace(trial.with_gradients(lambda _, i, g: g[pieces[i]]), weights=weights)
