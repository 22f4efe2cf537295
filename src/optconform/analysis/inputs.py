"""Seeded inputs that separate one formula from another."""

from __future__ import annotations

import contextlib
import pickle
import zlib
from dataclasses import replace
from typing import Any, Callable, Iterator, Sequence, Tuple

import numpy as np

from optconform.reference import Rule, SparseGradient
from optconform.reference.precision import FORMATS
from optconform.reference.settings import Settings

from .drawing import Drawing, Order, size_of
from .recent import Recent
from .rules import is_elementwise, shape_for
from .trial import UNLISTED, Gradient, Path, Trial, Weight

# For checks in which it can matter which variable is first, or that rows are single numbers.
TWO_SHAPES = ((8, 4), (7,))

# What a sparse gradient names, in turn. With "repeats", each names some rows several times.
_ROW_PATTERNS = ("some", "most", "one", "some", "none", "most", "all", "some")
_MOST_NUMBERS_KEPT = 1_000_000

# The weights, and their gradients by step. Trials share these arrays, so nothing may write to them.
_Drawn = Tuple[Sequence[Weight], Sequence[Sequence[Gradient]]]
_RECENT: Recent[tuple[_Drawn, bytes]] = Recent(128)


class Inputs:
    """Makes trials for some settings, one dtype and path."""

    def __init__(
        self,
        settings: Settings,
        dtype: str,
        path: Path,
        seed: str,
        remembers_weights: Callable[[str], bool] = lambda dtype: False,
    ) -> None:
        self._remembers_weights = remembers_weights
        self._has_rule = isinstance(settings, Rule)
        self.settings = settings
        self.dtype = dtype
        self.path = path
        # The only variable that is to be stepped, if not all are.
        self.alone: int | None = None
        self._seed = zlib.crc32(f"{seed} {dtype} {path.value}".encode())
        # The state in which the last draw has left the generator.
        self._place = b""

    def trial(
        self,
        shapes: Sequence[tuple[int, ...]] = (),
        steps: int = 20,
        *,
        names: Sequence[str] = (),
        dtypes: Sequence[str] = (),
        exponents: tuple[float, float] | None = None,
        steady: bool = False,
        zeroed_share: float = 0.5,
        row_patterns: Sequence[str] = _ROW_PATTERNS,
        **changes: Any,
    ) -> Trial:
        """Gradients that change sign, shrink, recover and include exact zeros.

        Each element has a size of its own, 2 to a power within `exponents`, which `steady`
        gradients keep to. A share of the elements is zeroed before each step, and the rest run
        free. `changes` replace hyperparameters.
        """
        shapes = shapes or (TWO_SHAPES[:1] if self._has_rule else TWO_SHAPES)
        # Many right optimizers underflow in float16, and only a rule's bound can allow for that.
        is_tender = not self._has_rule and "float16" in (self.dtype, *dtypes)
        least, most = exponents or (-1 if is_tender else -5, 1.5)
        envelopes = [1.0] * steps if steady or is_tender else _envelope(steps, self._has_rule)
        if self.path is not Path.DENSE:
            # A sparse gradient names rows that hold numbers.
            shapes = [shape for shape in shapes if shape and all(shape)]
        order = Order(
            tuple(shape_for(self.settings, shape) for shape in shapes),
            tuple(names or (f"layer_{i}/kernel" for i in range(len(shapes)))),
            tuple(dtypes or [self.dtype] * len(shapes)),
            (least, most),
            tuple(envelopes),
            steady,
            zeroed_share,
            tuple(row_patterns),
        )
        weights, gradients = self._drawn_once(order)
        trial = Trial(replace(self.settings, **changes), list(weights), list(gradients))
        if self.alone is None:
            return trial
        return trial.with_gradients(lambda _, i, g: g if i == self.alone else UNLISTED)

    def _drawn_once(self, order: Order) -> _Drawn:
        """Each mode, and each class of a library, asks for the same numbers."""
        if sum(map(size_of, order.shapes)) * len(order.envelopes) > _MOST_NUMBERS_KEPT:
            return self._draw(order)
        remembered = [
            self._has_rule and self._remembers_weights(x) for x in sorted({*order.dtypes})
        ]
        key = (order, self.path, self._has_rule, *remembered, self._seed, self._place)
        drawn, self._place = _RECENT.get(key, lambda: (self._draw(order), self._place))
        return drawn

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[Drawing]:
        """Making a generator takes longer than a step, and most cases find their numbers kept."""
        # RandomState's streams are frozen, so a seed means the same in every NumPy.
        random = np.random.RandomState(self._seed)
        if self._place:
            random.set_state(pickle.loads(self._place))
        yield Drawing(random, self.path, self._has_rule, self._remembers_weights)
        self._place = pickle.dumps(random.get_state())

    def _draw(self, order: Order) -> _Drawn:
        with self._drawing() as draw:
            variables = [draw.variable(order, i) for i in range(len(order.shapes))]
        return [weight for weight, _ in variables], list(zip(*(steps for _, steps in variables)))

    @property
    def extreme_exponents(self) -> tuple[float, float]:
        """From near underflow to just short of where a square overflows."""
        format = FORMATS[self.dtype]
        if not is_elementwise(self.settings):
            # One sum or product of squares that leaves the range hides a whole tensor.
            return format.min_exponent / 4, format.max_exponent / 4 - 1
        return format.min_exponent * 0.9, format.max_exponent / 2 - 2

    def overflowing(self, steps: int) -> Trial:
        """Constant gradients whose squares overflow: barely in one variable, by far in others."""
        format = FORMATS[self.dtype]
        exponents = np.linspace((format.max_exponent + 1) / 2 + 0.25, format.max_exponent - 1, 4)
        shape = shape_for(self.settings, (4, 2))
        with self._drawing() as draw:
            weights = [draw.weight(f"layer_{i}/kernel", self.dtype, shape, 1) for i in range(4)]
            sizes = [2**exponent * draw.signed(1, 1.25, shape) for exponent in exponents]
        return Trial(self.settings, weights, [[self.whole(format.round(g)) for g in sizes]] * steps)

    def cancelling(self) -> Trial:
        """Second gradients bring a moving average back to exactly zero, for a decay of k/8."""
        rows = shape_for(self.settings, (2, 8))[0]
        first = np.repeat(np.resize([1.0, -0.5], (rows, 1)), 8, axis=1)
        second = -first * np.arange(1, 9) / 8
        with self._drawing() as draw:
            weight = draw.weight("kernel", self.dtype, first.shape, zeroed_share=1)
        steps = [[self.whole(values)] for values in (first, second, 0 * first, first)]
        return Trial(self.settings, [weight], steps)

    def whole(self, values: np.ndarray) -> Gradient:
        """A gradient on this path that names each row once."""
        return values if self.path is Path.DENSE else SparseGradient(np.arange(len(values)), values)


def _envelope(steps: int, falls_silent: bool) -> list[float]:
    """Large, then small so that second moments fall, then nothing at all, then large again."""
    small = range(steps // 3, 2 * steps // 3)
    silent = 2 * steps // 3 if steps > 6 and falls_silent else None
    return [0 if t == silent else 1 / 16 if t in small else 1 for t in range(steps)]
