"""Write a rule's inputs, with the expected weights and their bounds."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any, Iterator, Mapping

import numpy as np

from optconform.analysis.errors import TargetError
from optconform.analysis.trial import Trial
from optconform.reference import Rule, SparseGradient
from optconform.reference.bound import Bounded
from optconform.reference.fields import variants_of
from optconform.reference.precision import Precision

from .cases import FORMAT, VERSION, cases_for
from .inputs import numbers_of, trial_for


def with_variants(rule: Rule, variants: Mapping[str, Any]) -> Rule:
    unknown = set(variants) - set(variants_of(rule))
    if unknown:
        raise TargetError(f"unknown variant {min(unknown)!r}; use {', '.join(variants_of(rule))}")
    try:
        return replace(rule, **variants)
    except ValueError as error:
        raise TargetError(str(error)) from error


def vectors(rule_class: type[Rule], dtype: str, variants: Mapping[str, Any], seed: int) -> str:
    rule = with_variants(rule_class(), variants)
    trials = {name: trial_for(name, rule_class, dtype, seed) for name in cases_for(dtype)}
    shown = [
        name for name, spec in variants_of(rule).items() if spec.choices[1:] or name in variants
    ]
    document = {
        "format": FORMAT,
        "version": VERSION,
        "rule": rule_class.__name__.lower(),
        "dtype": dtype,
        "variants": {name: getattr(rule, name) for name in shown},
        "seed": seed,
        "cases": [
            _case(name, replace(trial, settings=with_variants(trial.rule, variants)))
            for name, trial in trials.items()
        ],
    }
    # One line for each case and each step.
    return re.sub(r'\{"(name|gradient)"', r"\n\g<0>", json.dumps(document, allow_nan=False)) + "\n"


def _case(name: str, trial: Trial) -> dict[str, Any]:
    weight = trial.weights[0]
    return {
        "name": name,
        "hyperparameters": numbers_of(trial.rule),
        "shape": list(weight.shape),
        "start": weight.start.ravel().tolist(),
        "reset": bool(weight.zeroed.all()),
        "steps": list(_steps(trial)),
    }


def _steps(trial: Trial) -> Iterator[dict[str, Any]]:
    weight, rule = trial.weights[0], trial.rule
    x = Bounded.exact(weight.start, Precision.conforming(weight.dtype))
    start, state = x, rule.init(x)
    for (gradient,) in trial.steps:
        x, state = rule.step(start if weight.zeroed.all() else x, gradient, state)
        sparse = isinstance(gradient, SparseGradient)
        yield {
            "gradient": np.ravel(gradient.values if sparse else gradient).tolist(),
            **({"indices": gradient.indices.tolist()} if sparse else {}),
            "expected": x.value.ravel().tolist(),
            "bound": [b if np.isfinite(b) else None for b in x.bound.ravel().tolist()],
        }
