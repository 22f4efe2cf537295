"""Name the departure or mistake that explains a recording, if one does within the bound."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of, variants_of, with_values
from optconform.reference.mistakes import MISTAKES, Mistake
from optconform.reference.options import options_in
from optconform.reference.settings import with_rate_scaled

from .comparison import PrecisionOf, agrees, compare
from .trial import Recording, Trial

# What a port that drops an argument tends to use in its place.
_USUAL_DEFAULTS = {"learning_rate": (0.001, 0.01), "epsilon": (1e-8,)}
# Where a port tends to put a floor or a ceiling on a setting.
_LIMITS = (0.9, 0.95, 0.98, 0.99, 0.995, 0.999, 0.9995, *(10.0**n for n in range(1, -21, -1)))


@dataclass(frozen=True)
class Cause:
    text: str
    # From the rule that a trial is held to, to the one that the port would then follow.
    change: Callable[[Rule, Trial], Rule]
    # Whether a port can declare it, and then conform.
    is_declarable: bool = False


def diagnose(
    recording: Recording,
    rule: Rule,
    precision: PrecisionOf,
    other_variants: Sequence[str] | None = None,
) -> Iterator[Cause]:
    """Every cause that fits, likeliest first. `other_variants` limits which may differ."""
    shown = set(recording.trial.shows)
    names = [name for name, spec in variants_of(rule).items() if shown.intersection(spec.shown_by)]
    names = [name for name in names if other_variants is None or name in other_variants]
    singles = itertools.chain(
        _variants(rule, names),
        departures(rule, 1),
        _options(rule),
        _mistakes(rule, recording.trial),
        _hyperparameters(rule),
        _constant_factor(rule, recording),
    )
    found = False
    for causes in (singles, departures(rule, 2)):
        for cause in () if found else causes:
            if agrees(recording, cause.change(rule, recording.trial), precision):
                found = True
                yield cause


def departures(rule: Rule, count: int) -> Iterator[Cause]:
    """Each way to make `count` known departures at once."""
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


def _variants(rule: Rule, names: Sequence[str]) -> Iterator[Cause]:
    for name in names:
        held = getattr(rule, name)
        for choice in variants_of(rule)[name].choices:
            if choice != held:
                text = f"these cases follow {name}={choice}, but the port is held to {name}={held}"
                yield Cause(text, _setting({name: choice}))


def _options(rule: Rule) -> Iterator[Cause]:
    """Those that are numbers are among the hyperparameters."""
    for option in options_in(rule):
        if getattr(rule, option.name) is True:
            yield _ignoring(option.name, False)


def _mistakes(rule: Rule, trial: Trial) -> Iterator[Cause]:
    for mistake in MISTAKES:
        if isinstance(rule, mistake.of) and mistake.shown_by(trial.steps):
            yield Cause(str(mistake.__doc__), functools.partial(_mistaken, mistake))


def _mistaken(mistake: type[Mistake], rule: Rule, trial: Trial) -> Rule:
    return mistake.made_in(rule, [weight.name for weight in trial.weights])


def _hyperparameters(rule: Rule) -> Iterator[Cause]:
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
            yield Cause(f"{name} is read one step ahead", _setting({name: _ahead(value)}))
        stand_ins = [getattr(defaults, name), *_USUAL_DEFAULTS.get(name, ())]
        for stand_in in stand_ins + [0.0] * (name in numbers and name != "learning_rate"):
            if stand_in != value:
                yield _ignoring(name, stand_in)
    for first, second in itertools.combinations(numbers, 2):
        if first[:-1] == second[:-1]:
            swap = functools.partial(_swapped, first, second)
            yield Cause(f"{first} and {second} are swapped", swap)


def _limits(name: str, value: float, usual: float) -> Iterator[Cause]:
    for limit in _LIMITS:
        if min(value, usual) < limit < max(value, usual):
            text = f"{name} is never {'below' if value < limit else 'above'} {limit:g}"
            yield Cause(text, _setting({name: limit}))


def _ahead(schedule: Any) -> Any:
    return lambda step: schedule(step + 1)


def _swapped(first: str, second: str, rule: Rule, _: Trial) -> Rule:
    return with_values(rule, **{first: getattr(rule, second), second: getattr(rule, first)})


def _constant_factor(rule: Rule, recording: Recording) -> Iterator[Cause]:
    """Estimate the factor from the elements that are known best."""
    steps = list(itertools.islice(compare(recording, rule), 24))
    expected = np.concatenate([step.expected - step.before for step in steps])
    moved = np.concatenate([step.after - step.before for step in steps])
    with np.errstate(all="ignore"):
        sharpness = np.nan_to_num(np.abs(expected) / np.concatenate([s.bound for s in steps]))
        best = sharpness >= sharpness.max() / 4
        factor = float(np.median(moved[best] / expected[best]))
    if not np.isfinite(factor):
        return
    if factor == 0:
        text = "the weights never move"
    elif abs(factor + 1) < 0.01:
        text = "the step has the wrong sign"
    else:
        size = f"1 {factor - 1:+.2g}" if abs(factor - 1) < 0.001 else f"{factor:.3g}"
        text = f"every step is off by a constant factor (about {size})"
    yield Cause(text, lambda rule, _: with_rate_scaled(rule, factor))
