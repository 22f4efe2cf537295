"""Name the common fault that explains a recording, if one does within the bound."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, Iterator, Sequence, Tuple

import numpy as np

from optconform.reference import Rule
from optconform.reference.fields import hyperparameters_of, variants_of, with_values
from optconform.reference.mistakes import MISTAKES

from .comparison import agrees, compare
from .trial import Recording

Hypothesis = Tuple[str, Rule]

# What a port that drops an argument tends to use in its place.
_USUAL_DEFAULTS = {"learning_rate": (0.001, 0.01), "epsilon": (1e-8,)}


def diagnose(
    recording: Recording, rule: Rule, other_variants: Sequence[str] | None = None
) -> Iterator[str]:
    """Every cause that fits, likeliest first. `other_variants` limits which may differ."""
    names = list(variants_of(rule)) if other_variants is None else other_variants
    hypotheses = itertools.chain(
        _variants(rule, names),
        _formulas(rule, recording),
        _hyperparameters(rule),
        _constant_factor(rule, recording),
    )
    return (cause for cause, suspect in hypotheses if agrees(recording, suspect))


def _variants(rule: Rule, names: Sequence[str]) -> Iterator[Hypothesis]:
    for name in names:
        held = getattr(rule, name)
        for choice in variants_of(rule)[name].choices:
            if choice != held:
                cause = f"these cases follow {name}={choice}, but the port is held to {name}={held}"
                yield cause, replace(rule, **{name: choice})


def _formulas(rule: Rule, recording: Recording) -> Iterator[Hypothesis]:
    trial = recording.trial
    for mistake in MISTAKES:
        if isinstance(rule, mistake.of) and mistake.shown_by(trial.steps):
            yield str(mistake.__doc__), mistake.made_in(rule, [w.name for w in trial.weights])


def _hyperparameters(rule: Rule) -> Iterator[Hypothesis]:
    values = {name: getattr(rule, name) for name in hyperparameters_of(rule)}
    numbers = {name: value for name, value in values.items() if isinstance(value, float)}
    defaults = type(rule)()
    for name, value in values.items():
        if callable(value):
            yield (
                f"{name} is frozen at its first value",
                with_values(rule, **{name: float(value(0))}),
            )
            yield f"{name} is read one step ahead", with_values(rule, **{name: _ahead(value)})
        stand_ins = [getattr(defaults, name), *_USUAL_DEFAULTS.get(name, ())]
        for stand_in in stand_ins + [0.0] * (name in numbers and name != "learning_rate"):
            if stand_in != value:
                yield f"{name} is ignored", with_values(rule, **{name: stand_in})
    for first, second in itertools.combinations(numbers, 2):
        if first[:-1] == second[:-1]:
            swapped = {first: numbers[second], second: numbers[first]}
            yield f"{first} and {second} are swapped", with_values(rule, **swapped)


def _ahead(schedule: Any) -> Any:
    return lambda step: schedule(step + 1)


def _constant_factor(rule: Rule, recording: Recording) -> Iterator[Hypothesis]:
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
    rate = rule.learning_rate
    scaled = (lambda step: factor * rate(step)) if callable(rate) else factor * rate
    if factor == 0:
        cause = "the weights never move"
    elif abs(factor + 1) < 0.01:
        cause = "the step has the wrong sign"
    else:
        size = f"1 {factor - 1:+.2g}" if abs(factor - 1) < 0.001 else f"{factor:.3g}"
        cause = f"every step is off by a constant factor (about {size})"
    yield cause, with_values(rule, learning_rate=scaled)
