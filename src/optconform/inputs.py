"""Draw seeded weights and gradients that separate one formula from another."""

from __future__ import annotations

import functools
import math
import traceback
import zlib
from dataclasses import replace
from typing import Any, Callable, Sequence, TypeVar

import numpy as np

from optconform.reference import Rule, SparseGradient
from optconform.reference.bound import Bounded, Value, spread
from optconform.reference.options import without_options
from optconform.reference.precision import FORMATS, Precision
from optconform.reference.settings import Settings

from .errors import TargetError
from .hyperparameters import probe_rule
from .trial import Gradient, Path, Trial, Weight

F = TypeVar("F")
# mypy takes a dataclass's class to be unhashable.
cached: Callable[[F], F] = functools.lru_cache(maxsize=None)  # type: ignore[assignment]

# For checks in which it can matter which variable is first, or that rows are single numbers.
TWO_SHAPES = ((8, 4), (7,))
# Factored, low-rank and quantized state starts only at some rank or size.
WEIGHT_LISTS: dict[str, list[tuple[int, ...]]] = {
    "small": [(8, 4), (7,), (4, 8), (6, 4, 3, 3), (4, 3, 5), (1,), (9, 1)],
    "large": [(264, 256), (130,)],
}
# What a sparse gradient names, in turn. With "repeats", each names some rows several times.
_ROW_PATTERNS = ("some", "most", "one", "some", "none", "most", "all", "some")
# Optimizers such as D-Adaptation need consistent gradients to start moving. They get those only
# for so many steps, or their learning rate diverges.
_CONSISTENT_STEPS = 24
# The most by which a matrix is longer than wide, under a rule with a `shortest_side`.
_MOST_OBLONG = 100


class Inputs:
    """Makes trials for some settings, in one dtype and with one kind of gradient.

    For a rule, the numbers are chosen to expose a wrong formula. Without one they are those of
    ordinary training, which any optimizer can take: no weight or gradient is exactly zero, and the
    first gradients point one way. In a dtype where the optimizer `has_master_weights`, it would not
    notice weights that are set from outside, so elements start at zero and are not set again.
    """

    def __init__(
        self,
        settings: Settings,
        dtype: str = "float32",
        path: Path = Path.DENSE,
        seed: str = "probe",
        has_master_weights: Callable[[str], bool] = lambda dtype: False,
    ) -> None:
        self.settings, self.dtype, self.path = settings, dtype, path
        self._has_rule, self._has_master_weights = isinstance(settings, Rule), has_master_weights
        # RandomState's streams are frozen, so a seed means the same in every NumPy.
        self._random = np.random.RandomState(zlib.crc32(f"{seed} {dtype} {path.value}".encode()))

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
        """Draw a trial whose gradients change sign, shrink, recover and include exact zeros.

        Each element has a size of its own, 2 to a power within `exponents`, which `steady`
        gradients keep to. A share of the elements is zeroed before each step, and the rest run
        free. `changes` replace hyperparameters.
        """
        shapes = shapes or (TWO_SHAPES[:1] if self._has_rule else TWO_SHAPES)
        # A sparse gradient names rows that hold numbers.
        shapes = [x for x in shapes if self.path is Path.DENSE or (x and all(x))]
        # Many correct optimizers underflow in float16, and only a rule's bound can allow for that.
        may_underflow = not self._has_rule and "float16" in (self.dtype, *dtypes)
        least, most = exponents or (-1 if may_underflow else -5, 1.5)
        scales = [1.0] * steps if steady or may_underflow else self._scales(steps)
        weights, gradients = [], []
        for i, shape in enumerate(shape_for(self.settings, shape) for shape in shapes):
            name, dtype = names[i] if names else f"layer_{i}/kernel", dtypes[i] if dtypes else None
            weights.append(self.weight(name, shape, zeroed_share, dtype))
            powers = self._random.permutation(np.linspace(least, most, weights[i].start.size))
            sizes = 2 ** powers.reshape(shape)
            gradients.append(
                [
                    self._gradient(
                        weights[i],
                        sizes * scale,
                        steady,
                        row_patterns[(i + t) % len(row_patterns)],
                        t,
                    )
                    for t, scale in enumerate(scales)
                ]
            )
        return Trial(replace(self.settings, **changes), weights, list(zip(*gradients)))

    def _scales(self, steps: int) -> list[float]:
        """Return each step's scale: large, small so that second moments fall, zero, and large."""
        small = range(steps // 3, 2 * steps // 3)
        silent = 2 * steps // 3 if steps > 6 and self._has_rule else None
        return [0 if t == silent else 1 / 16 if t in small else 1 for t in range(steps)]

    def weight(
        self, name: str, shape: tuple[int, ...], zeroed_share: float, dtype: str | None = None
    ) -> Weight:
        """Draw a weight, with a share of its elements at or near zero, where a small step shows."""
        dtype = dtype or self.dtype
        start = FORMATS[dtype].round(self.signed(0.25, 1, shape))
        zeroed = (np.arange(start.size) % 2 < 2 * zeroed_share).reshape(shape)
        if self._has_rule and not self._has_master_weights(dtype):
            return Weight(name, dtype, start, zeroed)
        small = 0.0 if self._has_rule else FORMATS[dtype].round(start / 256)
        return Weight(name, dtype, np.where(zeroed, small, start), np.zeros(shape, bool))

    def signed(self, low: float, high: float, shape: tuple[int, ...]) -> np.ndarray:
        """Draw numbers of either sign whose sizes lie between `low` and `high`."""
        signs = np.where(self._random.uniform(size=shape) < 0.5, -1, 1)
        return np.asarray(signs * self._random.uniform(low, high, shape))

    def _gradient(
        self, weight: Weight, sizes: np.ndarray, steady: bool, pattern: str, step: int
    ) -> Gradient:
        rows: Any = ... if self.path is Path.DENSE else self._rows(weight.shape[0], pattern)
        sizes = np.asarray(sizes)[rows]
        values = sizes * self.signed(*((0.75, 1.25) if steady else (0.25, 1.5)), sizes.shape)
        if not self._has_rule:
            is_consistent = self._random.uniform(size=sizes.shape) < 0.75 * (
                step < _CONSISTENT_STEPS
            )
            values = np.where(is_consistent, np.abs(values) * np.sign(weight.start[rows]), values)
        elif not steady:
            values = values * (self._random.uniform(size=sizes.shape) > 0.1)
        values = FORMATS[weight.dtype].round(values)
        return values if self.path is Path.DENSE else SparseGradient(rows, values)

    def _rows(self, total: int, pattern: str) -> np.ndarray:
        count = {"none": 0, "one": 1, "some": total // 2, "most": total * 3 // 4, "all": total}
        rows = self._random.permutation(total)[: max(count[pattern], pattern != "none")]
        if self.path is Path.REPEATS:
            # Up to four copies, side by side or apart. "some" then has as many indices as rows.
            copies = [2] * len(rows) if pattern == "some" else np.resize([3, 1, 4, 2], len(rows))
            rows = self._random.permutation(np.repeat(rows, copies))
        return np.asarray(rows)

    @property
    def extreme_exponents(self) -> tuple[float, float]:
        """The range from near underflow to just short of where a square overflows."""
        format = FORMATS[self.dtype]
        if not is_elementwise(self.settings):
            # One sum or product of squares that leaves the range hides a whole tensor.
            return format.min_exponent / 4, format.max_exponent / 4 - 1
        return format.min_exponent * 0.9, format.max_exponent / 2 - 2

    def whole(self, values: np.ndarray) -> Gradient:
        """Return a gradient of this kind that names each row once."""
        return values if self.path is Path.DENSE else SparseGradient(np.arange(len(values)), values)


def is_elementwise(rule: Settings) -> bool:
    """Whether variables can be joined, split and tiled without changing their steps."""
    return isinstance(rule, Rule) and rule.elementwise and _acts_by_element(without_options(rule))


@cached
def _acts_by_element(rule: type[Settings]) -> bool:
    """Try whether a rule is elementwise. Its author may have forgotten to say that it is not."""
    if not issubclass(rule, Rule) or not rule.elementwise or rule.rank is not None:
        return False
    x = _weights((4, 3))
    try:
        return bool(np.allclose(_trained(rule, x), [_trained(rule, row) for row in x], 1e-12, 0))
    except Exception:
        return False


def shape_for(rule: Settings, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the nearest shape that the optimizer takes.

    Only an elementwise rule gets an empty tensor, which has no mean and no direction.
    """
    if not _acts_by_element(without_options(rule)):
        shape = tuple(side or 1 for side in shape)
    if len(shape) in rule.refused_ranks:
        rank = next(rank for rank in (2, 1, 4) if rank not in rule.refused_ranks)
        shape = (*shape, 3, 2, 2, 2)[:rank]
    while np.prod(shape) > rule.largest or max(shape, default=0) > rule.longest_side:
        shape = tuple((side + 1) // 2 for side in shape)
    if rule.rank is None:
        return shape
    shape = (2,) * (rule.rank - len(shape)) + shape
    shape = (*shape[: rule.rank - 1], int(np.prod(shape[rule.rank - 1 :])))
    if not rule.shortest_side:
        return shape
    # A thin matrix gets wider. A very long one also gets shorter, to keep its size.
    size = int(np.prod(shape))
    short = max(rule.shortest_side, math.ceil(math.sqrt(size / _MOST_OBLONG)))
    return tuple(min(max(side, short), _MOST_OBLONG * short) for side in shape)


@cached
def require_judgeable(rule: type[Rule]) -> None:
    """Raise `TargetError` if a user's rule fails by itself, as it would then in every case."""
    shapes = [(3,)] if _acts_by_element(rule) else [(4, 3), (3,), (), (2, 3, 2)]
    for position, shape in enumerate(shapes):
        try:
            shape = shape_for(probe_rule(rule), shape)
            _trained(rule, Bounded.exact(_weights(shape), Precision.conforming("float32")))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f for f in frames if f.filename == rule.update.__code__.co_filename]
            line = f" at `{own[-1].line}`" if own else ""
            hint = " If it takes only matrices, give it `rank = 2`." if position > 0 else ""
            raise TargetError(
                f"the rule {rule.__name__} fails{line} on a weight of shape {shape}: "
                f"{str(error).rstrip('.') or type(error).__name__}.{hint}"
            ) from None


def _weights(shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.random.RandomState(0).uniform(-2, 2, shape))


def _trained(rule_class: type[Rule], x: Value) -> Value:
    """Return the weights after a few steps of the rule."""
    rule, start = probe_rule(rule_class), spread(x)[0]
    state = rule.init(x)
    for step in range(3 + rule.quiet_steps):
        x, state = rule.step(x, 4 * np.cos(start * (step + 2)), state)
    return x
