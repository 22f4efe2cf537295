"""Name the departure or mistake that explains a recording, if one does within the bound."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of, variants_of, with_values
from optconform.reference.mistakes.base import MISTAKES, Mistake
from optconform.reference.options import options_in
from optconform.reference.settings import with_rate_scaled

from ..trial import Recording, Trial
from .expected import PrecisionOf, expected_steps
from .sameness import agrees, percent

# What an optimizer that drops an argument tends to use in its place.
_USUAL_DEFAULTS = {"learning_rate": (0.001, 0.01), "epsilon": (1e-8,)}
# Where an optimizer tends to put a floor or a ceiling on a setting.
_LIMITS = (0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9995, *(10.0**n for n in range(1, -21, -1)))


@dataclass(frozen=True)
class Cause:
    """A known mistake or departure, in words and as a change to the rule."""

    text: str
    # From the rule that a trial must match, to the one that the optimizer would then follow.
    change: Callable[[Rule, Trial], Rule]
    # Whether `--variant` can declare it, so that the optimizer conforms.
    is_declarable: bool = False


def departures(rule: Rule, count: int) -> Iterator[Cause]:
    """Yield each way to make `count` known departures at once."""
    known = [
        [(name, choice, text) for choice, text in spec.departures.items()]
        for name, spec in variants_of(rule).items()
        if getattr(rule, name) in spec.choices
    ]
    for variants in itertools.combinations(known, count):
        for made in itertools.product(*variants):
            what = ", and ".join(text for _, _, text in made)
            options = " ".join(f"--variant {name}={choice}" for name, choice, _ in made)
            change = _setting({name: choice for name, choice, _ in made})
            yield Cause(f"{what}; if that is meant, declare it with {options}", change, True)


def _setting(values: Mapping[str, Any]) -> Callable[[Rule, Trial], Rule]:
    return lambda rule, _: with_values(rule, **values)


def _ignoring(name: str, stand_in: Any) -> Cause:
    return Cause(f"{name} is ignored", _setting({name: stand_in}))


def _hyperparameters(rule: Rule) -> Iterator[Cause]:
    """Yield the ways to misread a hyperparameter: limited, frozen, ignored or swapped."""
    values = {name: getattr(rule, name) for name in hyperparameters_of(rule)}
    numbers = [name for name, value in values.items() if isinstance(value, float)]
    defaults = type(rule)()
    for name, value in values.items():
        spec = hyperparameters_of(rule)[name]
        if value in spec.ends:
            yield from _limits(name, value, spec.probes[0])
            continue
        if callable(value):
            yield Cause(f"{name} is frozen at its first value", _setting({name: float(value(0))}))
            yield Cause(
                f"{name} is read one step ahead",
                _setting({name: lambda step, schedule=value: schedule(step + 1)}),
            )
        stand_ins = [getattr(defaults, name), *_USUAL_DEFAULTS.get(name, ())]
        for stand_in in stand_ins + ([0.0] if name in numbers and name != "learning_rate" else []):
            if stand_in != value:
                yield _ignoring(name, stand_in)
    for first, second in itertools.combinations(numbers, 2):
        if first[:-1] == second[:-1]:
            yield Cause(
                f"{first} and {second} are swapped", functools.partial(_swapped, first, second)
            )


def _limits(name: str, value: float, usual: float) -> Iterator[Cause]:
    for limit in _LIMITS:
        if min(value, usual) < limit < max(value, usual):
            text = f"{name} is never {'below' if value < limit else 'above'} {limit:g}"
            yield Cause(text, _setting({name: limit}))


def _constant_factor(rule: Rule, recording: Recording) -> Iterator[Cause]:
    """Yield a constant factor on each step, estimated from the elements that are known best."""
    steps = list(itertools.islice(expected_steps(recording, rule), 24))
    expected = np.concatenate([step.expected - step.before for step in steps])
    moved = np.concatenate([step.after - step.before for step in steps])
    tightness = np.nan_to_num(np.abs(expected) / np.concatenate([s.bound for s in steps]))
    best = tightness >= tightness.max() / 4
    factor = float(np.median(moved[best] / expected[best]))
    if not np.isfinite(factor):
        return
    if factor == 0:
        text = "the weights never move"
    elif abs(factor + 1) < 0.01:
        text = "the step has the wrong sign"
    else:
        near = f"{percent(abs(factor - 1))} too {'long' if factor > 1 else 'short'}"
        size = near if abs(factor - 1) < 0.01 else f"{factor:.3g}"
        text = f"every step is off by a constant factor (about {size})"
    yield Cause(text, lambda rule, _: with_rate_scaled(rule, factor))


def _swapped(first: str, second: str, rule: Rule, _: Trial) -> Rule:
    return with_values(rule, **{first: getattr(rule, second), second: getattr(rule, first)})


def diagnose(
    recording: Recording,
    rule: Rule,
    precision: PrecisionOf,
    other_variants: Sequence[str] | None = None,
) -> Iterator[Cause]:
    """Yield every cause that fits, likeliest first. `other_variants` limits which may differ."""
    trial, is_explained = recording.trial, False
    singles = itertools.chain(
        _variants(rule, trial, other_variants),
        departures(rule, 1),
        # The options that are numbers are among the hyperparameters.
        (_ignoring(x.name, False) for x in options_in(rule) if getattr(rule, x.name) is True),
        (_mistake(x) for x in MISTAKES if isinstance(rule, x.of) and x.shown_by(trial.steps)),
        _hyperparameters(rule),
        _constant_factor(rule, recording),
    )
    for causes in (singles, departures(rule, 2)):
        for cause in () if is_explained else causes:
            if agrees(recording, cause.change(rule, trial), precision):
                is_explained = True
                yield cause


def _variants(rule: Rule, trial: Trial, names: Sequence[str] | None) -> Iterator[Cause]:
    """Yield each other choice of the variants that this trial depends on."""
    for name, spec in variants_of(rule).items():
        is_open = set(trial.shows) & set(spec.shown_by) and (names is None or name in names)
        for choice in (x for x in spec.choices if is_open and x != getattr(rule, name)):
            text = (
                f"these cases follow {name}={choice}, but it must match "
                f"{name}={getattr(rule, name)}"
            )
            yield Cause(text, _setting({name: choice}))


def _mistake(mistake: type[Mistake]) -> Cause:
    return Cause(
        str(mistake.__doc__),
        lambda rule, trial: mistake.made_in(rule, [w.name for w in trial.weights]),
    )
