"""The inputs of version 1 of the format, which `verify` draws again to see that none was changed.

They began as the suite's own, and are kept apart because those may improve and these may not.
"""

from __future__ import annotations

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from optconform.analysis import settings
from optconform.analysis.rules import probe_rule
from optconform.analysis.trial import Path, Trial, Weight
from optconform.reference import Rule, SparseGradient
from optconform.reference.fields import hyperparameters_of
from optconform.reference.precision import FORMATS

from .cases import CASES

# Each hyperparameter's usual value, and its value in the case "other_settings".
_EPSILONS, _DECAYS = (0.0625, 1.5), (0.25, 0.03125)
_ADAM = {"beta1": (0.75, 0.5), "beta2": (0.875, 0.5), "epsilon": _EPSILONS}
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

    start, reset = format.round(signed(0.25, 1, shape)), name != "free_running"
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
    return replace(usual, **settings.all_changed(usual)) if changed else usual


def numbers_of(rule: Rule) -> dict[str, Any]:
    """The hyperparameters that a file holds."""
    values = {name: getattr(rule, name) for name in hyperparameters_of(rule)}
    return {name: value for name, value in values.items() if value is not None}
