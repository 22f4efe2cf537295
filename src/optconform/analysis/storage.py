"""How a port keeps its weights and slots, which its formula does not say and the bound must know.

A port may keep a master copy of the weights, or carry their rounding errors as Kahan summation
does. Then it does not notice weights that are set from outside, so the suite sets none. It may
also store slots in a narrower format than its weights. All of these are correct.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Mapping, Sequence

import numpy as np

from optconform.reference.precision import FORMATS, Format, Precision
from optconform.reference.settings import Settings

from .inputs import Inputs
from .trial import Path, Trial


@dataclass(frozen=True)
class Storage:
    remembers_weights: bool = False
    narrow_slots: Mapping[str, Format] = field(default_factory=dict)

    def allowed_for(self, precision: Precision) -> Precision:
        if self.remembers_weights:
            precision = replace(precision, hides_weight=True)
        if self.narrow_slots:
            # A slot that is stored before it is used rounds this step's gradient too.
            narrowest = min(self.narrow_slots.values(), key=lambda format: format.digits)
            precision = replace(precision, slots=self.narrow_slots, gradients=narrowest)
        return precision


def twin_trials(rule: Settings, dtype: str, path: Path) -> tuple[Trial, Trial]:
    """Two trials that differ only in their weights. Set both to zero before the last step."""
    small = Inputs(rule, dtype, path, "storage").trial(
        steps=4, zeroed_share=0, row_patterns=["all"]
    )
    # So large that most of a step is lost to rounding, which leaves much to remember.
    scale = 2.0 ** (min(FORMATS[dtype].digits, 24) - 2)
    return small, small.starting_at([scale * small.weights[0].start])


def storage_from(
    twins: Sequence[Trial], ends: Sequence[np.ndarray], state: Sequence[tuple[np.ndarray, str]]
) -> Storage:
    """From the port's last weights in both twins, and its state with dtypes after the first."""
    (first, slots), (second, _) = map(_reference_end, twins)
    with np.errstate(invalid="ignore"):
        remembers = np.abs(ends[0] - ends[1]).max() > 4 * np.abs(first - second).max()
    narrow, weight = {}, FORMATS[twins[0].weights[0].dtype]
    for name, slot in slots.items():
        alike = [(_distance(slot, x), dtype) for x, dtype in state if x.size == np.size(slot) > 1]
        format = FORMATS.get(min(alike)[1]) if alike else None
        # float32 slots for float64 weights are a hazard, and so not to be allowed for.
        if format and format.digits < min(weight.digits, 24):
            narrow[name] = format
    return Storage(bool(remembers), narrow)


def _reference_end(trial: Trial) -> tuple[np.ndarray, Mapping[str, np.ndarray]]:
    x = trial.weights[0].start
    state = trial.rule.init(x)
    for step, (gradient,) in enumerate(trial.steps, 1):
        x, state = trial.rule.step(x * (step < len(trial.steps)), gradient, state)
    return x, state.slots


def _distance(slot: np.ndarray, stored: np.ndarray) -> float:
    return float(np.nan_to_num(np.abs(np.ravel(slot) - stored.ravel()).sum()))
