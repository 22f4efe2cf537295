"""`optconform compare`: whether two optimizers, or two whole recipes, take the same steps."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Callable, Mapping

from ..adapters.calls import quietly
from ..errors import TargetError
from ..spelling import VARIABLES, respelled, suggestion
from . import optimizers, recipes
from .results import Comparison, RecipeComparison
from .source import Source


@quietly()
def compared(
    first: Any,
    second: Any,
    arguments: Mapping[str, Any],
    steps: int | None,
    progress: Callable[[float], None],
) -> Comparison | RecipeComparison:
    """Compare two targets. `progress` is told the share of the work that is done."""
    if steps is not None and (not isinstance(steps, Integral) or steps < 1):
        raise TargetError(f"steps is a whole number from 1 up, and not {steps!r}")
    a, b = Source(first), Source(second)
    if not (steps or a.is_recipe(arguments) or b.is_recipe(arguments)):
        return optimizers.compared(a, b, arguments)
    known = [name for name in (*a.parameters, *b.parameters) if name not in VARIABLES]
    for name in sorted(set(arguments) - set(known)):
        raise TargetError(f"neither recipe has an argument {name}{suggestion(name, known)}")
    a.give(arguments)
    b.give(arguments)
    # Each also gets what the other spells in another way, as `lr` or `b2`.
    for one, other in [(a, b), (b, a)] if a.parameters and b.parameters else ():
        other.arguments = {**respelled(one.arguments, one.found, other.found), **other.arguments}
    return recipes.compared(a, b, steps and int(steps), progress)
