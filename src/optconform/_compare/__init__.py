"""`optconform compare`: whether two optimizers, or two whole recipes, take the same steps."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Callable, Mapping, NamedTuple

from ..adapters.calls import quietly
from ..errors import TargetError
from ..port.registry import in_full
from ..port.twin import aliases_between
from ..spelling import VARIABLES, respelled, suggestion
from . import optimizers, recipes
from .results import Comparison, RecipeComparison
from .source import Source, model_from


class Options(NamedTuple):
    """Those of `optconform compare`."""

    arguments: Mapping[str, Any]
    against_arguments: Mapping[str, Any]
    aliases: Mapping[str, str]
    steps: int | None
    model: Any


@quietly()
def compared(
    first: Any, second: Any, options: Options, progress: Callable[[float], None]
) -> Comparison | RecipeComparison:
    """Compare two targets. `progress` is told the share of the work that is done."""
    arguments, of_b, steps = dict(options.arguments), dict(options.against_arguments), options.steps
    if steps is not None and (not isinstance(steps, Integral) or steps < 1):
        raise TargetError(f"steps is a whole number from 1 up, and not {steps!r}")
    a, b = Source(first), Source(second)
    if a.name == b.name and a.found is not b.found:
        a.name, b.name = in_full(a.target), in_full(b.target)
    aliases = aliases_between(options.aliases, a.parameters, b.parameters)
    if options.model is None and not (steps or a.is_recipe(arguments) or b.is_recipe(arguments)):
        return optimizers.compared(a, b, [arguments, of_b], aliases)
    known = [name for name in (*a.parameters, *b.parameters) if name not in VARIABLES]
    for name in sorted(set(arguments) - set(known)):
        raise TargetError(f"neither recipe has an argument {name}{suggestion(name, known)}")
    for name in sorted(set(of_b) - set(b.parameters)):
        raise TargetError(f"{b.name} has no argument {name}{suggestion(name, b.parameters)}")
    a.give(arguments)
    b.give({aliases.get(name, name): x for name, x in arguments.items()})
    # Each also gets what the other spells in another way, as `lr` or `b2`.
    for one, other in [(a, b), (b, a)] if a.parameters and b.parameters else ():
        other.arguments = {**respelled(one.arguments, one.found, other.found), **other.arguments}
    b.give(of_b)
    return recipes.compared(a, b, steps and int(steps), model_from(options.model), progress)
