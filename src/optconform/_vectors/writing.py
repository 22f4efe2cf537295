"""Write a rule's inputs, with the expected weights and their bounds."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any, Iterator, Mapping

import numpy as np

from optconform.conformance.analysis import settings
from optconform.conformance.analysis.errors import TargetError
from optconform.conformance.analysis.inputs import Inputs, probe_rule
from optconform.conformance.analysis.trial import Trial
from optconform.reference import Rule, SparseGradient
from optconform.reference.bound import Bounded
from optconform.reference.fields import hyperparameters_of, variants_of
from optconform.reference.precision import Precision

from .cases import FORMAT, VERSION, VectorCase, cases_for


def with_variants(rule: Rule, variants: Mapping[str, Any]) -> Rule:
    unknown = set(variants) - set(variants_of(rule))
    if unknown:
        raise TargetError(f"unknown variant {min(unknown)!r}; use {', '.join(variants_of(rule))}")
    try:
        return replace(rule, **variants)
    except ValueError as error:
        raise TargetError(str(error)) from error


def vectors(rule_class: type[Rule], dtype: str, variants: Mapping[str, Any], seed: int) -> str:
    rule = with_variants(probe_rule(rule_class), variants)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "rule": rule_class.__name__.lower(),
        "dtype": dtype,
        "variants": {name: getattr(rule, name) for name in variants_of(rule)},
        "seed": seed,
        "cases": [
            _case(name, _trial(name, case, Inputs(rule, dtype, case.path, f"{seed} {name}")))
            for name, case in cases_for(dtype).items()
        ],
    }
    # One line for each case and each step.
    return re.sub(r'\{"(name|gradient)"', r"\n\g<0>", json.dumps(document, allow_nan=False)) + "\n"


def _trial(name: str, case: VectorCase, inputs: Inputs) -> Trial:
    if name == "cancelling":
        return inputs.cancelling()
    options: dict[str, Any] = {
        "free_running": {"zeroed_share": 0},
        "other_settings": settings.all_changed(inputs.rule),
        "extreme": {"exponents": inputs.extreme_exponents},
        "defaults": {"exponents": (-34, 8), **settings.defaults(inputs.rule)},
    }.get(name, {})
    shape = (4, 2) if case.steps > 100 else (8, 4)
    return inputs.trial([shape], case.steps, **{"zeroed_share": 1, **options})


def _case(name: str, trial: Trial) -> dict[str, Any]:
    weight = trial.weights[0]
    numbers = {field: getattr(trial.rule, field) for field in hyperparameters_of(trial.rule)}
    return {
        "name": name,
        "hyperparameters": {field: x for field, x in numbers.items() if x is not None},
        "shape": list(weight.shape),
        "start": np.where(weight.zeroed, 0.0, weight.start).ravel().tolist(),
        "reset": bool(weight.zeroed.all()),
        "steps": list(_steps(trial)),
    }


def _steps(trial: Trial) -> Iterator[dict[str, Any]]:
    weight, rule = trial.weights[0], trial.rule
    x = Bounded.exact(
        np.where(weight.zeroed, 0.0, weight.start), Precision.conforming(weight.dtype)
    )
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
