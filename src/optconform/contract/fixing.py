"""Choose the arguments that a bare class gets in every case, beyond those that its user gave."""

from __future__ import annotations

from typing import Any, Iterator, Mapping

from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of
from optconform.reference.options import options_for, with_options

from .spelling import Spelling, defaults_in, parameters_of, required_by


def fixed_arguments(
    factory: Any,
    rule: type[Rule],
    given: Mapping[str, Any],
    *,
    switches: bool = True,
    foreign: bool = False,
) -> Iterator[dict[str, Any]]:
    """The first choice, then others for a class that cannot be built with it.

    The rule's `switches` select it in a class that offers several. Options that the class has on by
    default stay on, and the `foreign` ones, which make another rule of it, only if asked.
    """
    spelling, defaults = Spelling.of(rule, factory), defaults_in(parameters_of(factory))
    fixed = {}
    for option in options_for(rule):
        is_kept = option.mixin and (foreign or option.name not in rule.foreign_options)
        for name, *_ in spelling.holders(option.name) if is_kept else ():
            if is_on(defaults[name]):
                fixed[name] = defaults[name]
            elif option.is_number and name in required_by(factory):
                fixed[name] = getattr(with_options(rule(), [option]), option.name)
    fixed.update({name: on for name, on in rule.switches.items() if switches and name in defaults})
    fixed.update(given)
    yield fixed
    # A class may take an optional hyperparameter, and refuse any value but its default.
    optional = [name for name, spec in hyperparameters_of(rule).items() if spec.optional]
    names = [holder.name for each in optional for holder in spelling.holders(each, but=fixed)]
    own = {name: defaults[name] for name in names if isinstance(defaults[name], (int, float))}
    for name, value in own.items():
        yield {**fixed, name: value}
    if len(own) > 1:
        yield {**fixed, **own}


def is_on(value: Any) -> bool:
    return isinstance(value, (bool, int, float)) and bool(value)
