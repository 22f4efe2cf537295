"""Compare two bare optimizers, or two whole recipes."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Mapping

from optconform.analysis.errors import TargetError

from . import optimizers
from .recipes import comparing as recipes
from .recipes.results import RecipeComparison
from .recipes.source import Source, with_arguments
from .results import Comparison


def compared(
    first: Any,
    second: Any,
    arguments: Mapping[str, Any],
    steps: int | None,
    progress: recipes.Progress,
) -> Comparison | RecipeComparison:
    if steps is not None and (not isinstance(steps, Integral) or steps < 1):
        raise TargetError(f"steps is a whole number from 1 up, and not {steps!r}")
    a, b = Source(first), Source(second)
    if not (steps or a.is_recipe(arguments) or b.is_recipe(arguments)):
        return optimizers.compared(first, second, arguments)
    with_arguments(a, b, arguments)
    return recipes.compared(a, b, steps and int(steps), progress)
