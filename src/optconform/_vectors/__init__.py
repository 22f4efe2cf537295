"""Test vectors for ports in any language. This module has the cases of version 1 of the format.

Stored files depend on this table and on these inputs, which `verify` draws again to see that none
was changed. They are kept apart from the suite's own, because those may improve and these may not.
"""

from __future__ import annotations

import json
import re
import zlib
from dataclasses import replace
from typing import Any, Iterator, Mapping, NamedTuple

import numpy as np

from optconform.reference import Rule, SparseGradient
from optconform.reference.bound import Bounded
from optconform.reference.fields import hyperparameters_of, variants_of
from optconform.reference.precision import FORMATS, Precision

from ..errors import TargetError
from ..hyperparameters import all_changed, probe_rule
from ..trial import Path, Trial, Weight

FORMAT, VERSION = "optconform.vectors", 1


class VectorCase(NamedTuple):
    """One case of a vector file, and what is wrong if it fails."""

    path: Path
    steps: int
    headline: str
    # A 16-bit port's trouble at the default settings is a hazard, which vectors leave out.
    needs_32_bits: bool = False


CASES = {
    "dense": VectorCase(Path.DENSE, 20, "the update does not follow the rule"),
    "free_running": VectorCase(
        Path.DENSE, 20, "the update is wrong when the weights are not reset between steps"
    ),
    "other_settings": VectorCase(Path.DENSE, 12, "a hyperparameter has the wrong effect"),
    "cancelling": VectorCase(Path.DENSE, 4, "an average of exactly zero goes wrong"),
    "extreme": VectorCase(Path.DENSE, 10, "very large or very small gradients go wrong"),
    "defaults": VectorCase(Path.DENSE, 300, "a long run at default settings drifts", True),
    "sparse": VectorCase(Path.SPARSE, 20, "the sparse update is not the rule's"),
    "repeated_indices": VectorCase(Path.REPEATS, 12, "repeated indices are not summed"),
}


def cases_for(dtype: str) -> dict[str, VectorCase]:
    narrow = dtype.endswith("16")
    return {name: case for name, case in CASES.items() if not (narrow and case.needs_32_bits)}


# Each hyperparameter's usual value, and its value in the case "other_settings".
_EPSILONS, _DECAYS = (0.0625, 1.5), (0.25, 0.03125)
_ADAM = {"beta1": (0.75, 0.5), "beta2": (0.875, 0.5), "epsilon": _EPSILONS}
_PENALTIES = {"l1": (0.125, 0.75), "l2": (0.375, 1.5)}
_ACCUMULATOR = {"initial_accumulator_value": (0.25, 2.0)}
_SETTINGS = {
    **dict.fromkeys(["Adam", "AMSGrad", "RAdam", "Adamirror"], _ADAM),
    "AdamW": {**_ADAM, "weight_decay": _DECAYS},
    "PowerSign": {"base": (2.0, 3.5), "beta": (0.75, 0.5)},
    "AddSign": {"alpha": (1.5, 1.0), "beta": (0.75, 0.5)},
    **dict.fromkeys(["Adamax", "NAdam", "AdaBelief"], _ADAM),
    "SGD": {"momentum": (0.75, 0.5)},
    "RMSprop": {"rho": (0.875, 0.5), "epsilon": _EPSILONS, "momentum": (0.75, 0.5)},
    "Adagrad": {"initial_accumulator_value": (0.25, 2.0), "epsilon": _EPSILONS},
    "Adadelta": {"rho": (0.75, 0.5), "epsilon": _EPSILONS},
    "Lion": {"beta1": (0.75, 0.5), "beta2": (0.875, 0.625), "weight_decay": _DECAYS},
    "LAMB": {**_ADAM, "weight_decay": _DECAYS},
    "Adafactor": {
        "decay_rate": (0.75, 0.5),
        "epsilon1": _EPSILONS,
        "epsilon2": (0.125, 2.0),
        "clip_threshold": (1.0, 1.25),
    },
    "Muon": {"momentum": (0.75, 0.5), "ns_steps": (5, 2), "weight_decay": _DECAYS},
    "ProximalGradientDescent": _PENALTIES,
    "ProximalAdagrad": {**_PENALTIES, **_ACCUMULATOR},
    "AdagradDA": {**_PENALTIES, **_ACCUMULATOR},
    "FTRL": {
        **_PENALTIES,
        **_ACCUMULATOR,
        "power": (0.5, 0.25),
        "l2_shrinkage": (0.1875, 0.03125),
        "beta": (0.625, 2.0),
    },
    "ASGD": {"lambd": _DECAYS, "alpha": (0.625, 1.0)},
    "Rprop": {
        "eta1": (0.625, 0.25),
        "eta2": (1.5, 1.125),
        "step_size1": (0.25, 0.03125),
        "step_size2": (0.875, 1.25),
    },
    "LARS": {
        "momentum": (0.75, 0.5),
        "epsilon": _EPSILONS,
        "trust_coefficient": (0.375, 0.625),
        "weight_decay": _DECAYS,
    },
    "Yogi": {**_ADAM, **_ACCUMULATOR},
    "NovoGrad": {**_ADAM, "weight_decay": _DECAYS},
    "ScheduleFreeAdamW": {**_ADAM, "weight_decay": _DECAYS},
    "Adan": {**_ADAM, "beta2": (0.625, 0.25), "beta3": (0.875, 0.5), "weight_decay": _DECAYS},
    "AdEMAMix": {**_ADAM, "beta3": (0.953125, 0.984375), "alpha": (5.0, 1.5)},
    "ADOPT": _ADAM,
    "MADGRAD": {"momentum": (0.75, 0.5), "epsilon": _EPSILONS, "weight_decay": _DECAYS},
}
# The further cases whose weights are not reset to 0, where that would hide a hyperparameter.
_FREE = {
    "LARS": tuple(CASES),
    **dict.fromkeys(["FTRL", "ASGD", "NovoGrad", "Adan"], ("other_settings",)),
}
_RATES = (0.5, 0.09375)
# How many of the 8 rows each sparse step names, in turn.
_NAMED_ROWS = (4, 6, 1, 4, 0, 6, 8, 4)


def trial_for(name: str, rule: type[Rule], dtype: str, seed: int) -> Trial:
    case, format = CASES[name], FORMATS[dtype]
    random = np.random.RandomState(zlib.crc32(f"{seed} {name} {dtype} {case.path.value}".encode()))
    shape = {"cancelling": (2, 8), "defaults": (4, 2)}.get(name, (8, 4))

    def signed(low: float, high: float, size: tuple[int, ...]) -> Any:
        return np.where(random.uniform(size=size) < 0.5, -1, 1) * random.uniform(low, high, size)

    start = format.round(signed(0.25, 1, shape))
    is_free = rule.__module__.startswith("optconform.") and name in _FREE.get(rule.__name__, ())
    reset = not (name == "free_running" or is_free or rule.copies)
    weight = Weight("weights", dtype, np.zeros(shape) if reset else start, np.full(shape, reset))
    if name == "cancelling":
        first = np.repeat([[1.0], [-0.5]], 8, axis=1)
        gradients = [first, -first * np.arange(1, 9) / 8, 0 * first, first]
        return Trial(_rule(name, rule), [weight], [[gradient] for gradient in gradients])
    extreme = format.min_exponent * 0.9, format.max_exponent / 2 - 2
    if not rule.elementwise and rule.__module__.startswith("optconform."):
        extreme = format.min_exponent / 4, format.max_exponent / 4 - 1
    exponents = {"extreme": extreme, "defaults": (-34, 8)}.get(name, (-5, 1.5))
    sizes = (2 ** random.permutation(np.linspace(*exponents, start.size))).reshape(shape)
    steps, fall, silence = [], case.steps // 3, 2 * case.steps // 3
    for step in range(case.steps):
        rows = _rows(random, _NAMED_ROWS[step % 8], case.path)
        scale = 0 if step == silence else 1 / 16 if fall <= step < silence else 1
        values = (sizes * scale)[slice(None) if rows is None else rows]
        values = values * signed(0.25, 1.5, values.shape)
        values = format.round(values * (random.uniform(size=values.shape) > 0.1))
        steps.append([values if rows is None else SparseGradient(rows, values)])
    return Trial(_rule(name, rule), [weight], steps)


def _rows(random: np.random.RandomState, count: int, path: Path) -> Any:
    if path is Path.DENSE:
        return None
    rows = random.permutation(8)[:count]
    if path is Path.SPARSE:
        return rows
    return random.permutation(
        np.repeat(rows, np.resize([2] if count == 4 else [3, 1, 4, 2], count))
    )


def _rule(name: str, rule: type[Rule]) -> Rule:
    changed = name == "other_settings"
    if name == "defaults":
        return rule()
    if rule.__module__.startswith("optconform.") and rule.__name__ in _SETTINGS:
        values: dict[str, Any] = {"learning_rate": _RATES, **_SETTINGS[rule.__name__]}
        return rule(**{field: pair[changed] for field, pair in values.items()})
    usual = probe_rule(rule)
    return replace(usual, **all_changed(usual)) if changed else usual


def numbers_of(rule: Rule) -> dict[str, Any]:
    """Return the hyperparameters that a file holds."""
    values = {name: getattr(rule, name) for name in hyperparameters_of(rule)}
    return {name: value for name, value in values.items() if value is not None}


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
