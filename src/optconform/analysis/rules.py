"""What the suite must know of a rule before it can draw inputs for it."""

from __future__ import annotations

import functools
import math
import traceback
from typing import Callable, TypeVar

import numpy as np

from optconform.reference import Rule
from optconform.reference.bound import Bounded, Value, spread
from optconform.reference.fields import hyperparameters_of
from optconform.reference.options import without_options
from optconform.reference.precision import Precision
from optconform.reference.settings import S, Settings

from .errors import TargetError

F = TypeVar("F")
# The most by which a matrix is longer than wide, under a rule with a `shortest_side`.
_MOST_OBLONG = 100


# mypy takes a dataclass's class to be unhashable.
_cached: Callable[[F], F] = functools.lru_cache(maxsize=None)  # type: ignore[assignment]


def probe_rule(rule: type[S]) -> S:
    """With the hyperparameters that most checks use."""
    return rule(**{name: spec.probes[0] for name, spec in hyperparameters_of(rule).items()})


def is_elementwise(rule: Settings) -> bool:
    """Whether variables can be joined, split and tiled without changing their steps."""
    return isinstance(rule, Rule) and rule.elementwise and _acts_by_element(without_options(rule))


@_cached
def _acts_by_element(rule: type[Settings]) -> bool:
    """An author may forget to declare that it does not, and ports would get the blame."""
    if not issubclass(rule, Rule) or not rule.elementwise or rule.rank is not None:
        return False
    x = _weights((4, 3))
    try:
        return bool(np.allclose(_trained(rule, x), [_trained(rule, row) for row in x], 1e-12, 0))
    except Exception:
        return False


def shape_for(rule: Settings, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The nearest shape that the rule takes. An empty tensor has no mean and no direction."""
    if not _acts_by_element(without_options(rule)):
        shape = tuple(side or 1 for side in shape)
    if len(shape) in rule.refused_ranks:
        rank = next(rank for rank in (2, 1, 4) if rank not in rule.refused_ranks)
        shape = (*shape, 3, 2, 2, 2)[:rank]
    while np.prod(shape) > rule.largest:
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


def takes(rule: Settings, shape: tuple[int, ...]) -> bool:
    return shape_for(rule, shape) == shape


@_cached
def require_judgeable(rule: type[Rule]) -> None:
    """A fault in a rule would otherwise show in every case, as an error of the suite."""
    shapes = [(3,)] if _acts_by_element(rule) else [(4, 3), (3,), (), (2, 3, 2)]
    for position, shape in enumerate(shapes):
        try:
            shape = shape_for(probe_rule(rule), shape)
            _trained(rule, Bounded.exact(_weights(shape), Precision.conforming("float32")))
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [f for f in frames if f.filename == rule.update.__code__.co_filename]
            line = f" at `{own[-1].line}`" if own else ""
            hint = " If it takes only matrices, give it `rank = 2`." * (position > 0)
            raise TargetError(
                f"the rule {rule.__name__} fails{line} on a weight of shape {shape}: "
                f"{str(error).rstrip('.') or type(error).__name__}.{hint}"
            ) from None


def _weights(shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(np.random.RandomState(0).uniform(-2, 2, shape))


def _trained(rule_class: type[Rule], x: Value) -> Value:
    rule, start = probe_rule(rule_class), spread(x)[0]
    state = rule.init(x)
    for step in range(3 + rule.quiet_steps):
        x, state = rule.step(x, 4 * np.cos(start * (step + 2)), state)
    return x
