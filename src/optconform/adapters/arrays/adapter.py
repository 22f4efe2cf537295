"""Drive a port that takes NumPy weights and gradients, and returns the new weights."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any, Collection, Sequence

import numpy as np

from ...analysis.errors import NotRun, SkipKind, Violation
from ...analysis.trial import Gradient, Trial
from .. import base
from ..calls import calling

_SCRIPT = """\
def train(steps):
    optimizer = {optimizer}
    step = getattr(optimizer, "step", optimizer)
    for arrays in steps:
        weights, gradients = ([np.array(x, "{dtype}") for x in each] for each in arrays)
        weights = step(weights, gradients) or weights
    return weights
"""
_RUN = {
    "start": """\
def __init__(self, make, weights, dtype):
    self.make, self.dtype = make, dtype
    self.weights = self.arrays(weights)
    self.renew()

def arrays(self, values):
    return [np.array(x, self.dtype) for x in values]

def renew(self):
    random.seed(0), np.random.seed(0)
    self.optimizer = self.make()

def read(self):
    return [x.astype(float) for x in self.weights]
""",
    "step": """\
def step(self, seed, gradients):
    random.seed(seed + 1), np.random.seed(seed + 1)
    step, self.given = getattr(self.optimizer, "step", self.optimizer), self.arrays(gradients)
    self.weights = self.arrays(step(self.weights, list(self.given)) or self.weights)
""",
    "save": """\
def save(self):
    return copy.deepcopy(self.optimizer.save())
""",
    "restore": """\
def restore(self, weights, state):
    self.weights = self.arrays(weights)
    self.optimizer.load(state)
""",
    "overwrite_gradients": """\
def overwrite_gradients(self):
    for gradient in self.given:
        gradient.fill(0)
""",
}


class ArrayAdapter(base.Adapter):
    def __init__(self, build: base.Build, trial: Trial, setup: base.Setup) -> None:
        self._build, self._trial, self._setup = build, trial, setup
        self.write([weight.start for weight in trial.weights])
        self.renew()

    def renew(self) -> None:
        schedules = base.tabulate_schedules(self._trial, lambda table, t: float(table[int(t)]))
        self.optimizer = self._build(**schedules)

    def _typed(self, values: Sequence[Any]) -> list[np.ndarray]:
        return [np.array(x, weight.dtype) for x, weight in zip(values, self._trial.weights)]

    def write(self, values: Sequence[np.ndarray]) -> None:
        self._weights = self._typed(values)

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        self._given = self._typed(gradients)
        with np.errstate(all="ignore"), calling("`step`"):
            step = getattr(self.optimizer, "step", self.optimizer)
            returned = step(self._weights, list(self._given))
            # A port that returns nothing has written into the weights.
            new = [np.asarray(x) for x in (self._weights if returned is None else returned)]
        shapes, wanted = [x.shape for x in new], [weight.shape for weight in self._trial.weights]
        if shapes != wanted:
            raise Violation(
                f"step must return a list of the shapes {wanted!s:.80}, not {shapes!s:.80}"
            )
        with np.errstate(all="ignore"):
            self.write(new)

    def read(self) -> list[np.ndarray]:
        return [x.astype(np.float64) for x in self._weights]

    def last_gradients(self) -> list[np.ndarray]:
        return [g.astype(np.float64) for g in self._given]

    def overwrite_gradients(self) -> None:
        for gradient in self._given:
            gradient.fill(0)

    def _entries(self) -> list[tuple[Any, Any]]:
        """Each number or array that the port holds, directly or in lists and dicts."""

        def within(holder: Any, depth: int) -> list[tuple[Any, Any]]:
            found = []
            for key in holder if isinstance(holder, dict) else range(len(holder)):
                if isinstance(holder[key], (list, dict)) and depth:
                    found += within(holder[key], depth - 1)
                elif isinstance(holder[key], (int, float, np.number, np.ndarray)):
                    found += [(holder, key)] * (np.asarray(holder[key]).dtype.kind in "fiu")
            return found

        return within(getattr(self.optimizer, "__dict__", {}), 3)

    def state(self) -> list[np.ndarray]:
        return [np.array(holder[key], np.float64) for holder, key in self._entries()]

    def state_dtypes(self) -> list[str]:
        arrays = [np.asarray(holder[key]) for holder, key in self._entries()]
        return [base.dtype_name(x.dtype.name, x.size) for x in arrays]

    def set_state(self, position: int, value: np.ndarray) -> None:
        holder, key = self._entries()[position]
        old = holder[key]
        holder[key] = value.astype(old.dtype) if isinstance(old, np.ndarray) else type(old)(value)

    def save(self, folder: Path) -> None:
        if not (hasattr(self.optimizer, "save") and hasattr(self.optimizer, "load")):
            raise NotRun(SkipKind.NOT_OFFERED, "saving, through the methods save and load")
        with calling("pickling what `save` returns"):
            (folder / "state").write_bytes(pickle.dumps(self.optimizer.save()))

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        with calling("`load`"):
            self.optimizer.load(pickle.loads((folder / "state").read_bytes()))

    @classmethod
    def runs(cls, methods: Collection[str], setups: Sequence[base.Setup]) -> tuple[list[str], str]:
        return ["import copy"], base.class_of("ArrayRun", _RUN, methods)

    def run_call(self) -> tuple[str, list[str]] | None:
        return ("ArrayRun", []) if base.is_plain(self._setup, through=self._setup.through) else None

    @classmethod
    def script(cls, optimizer: str, dtype: str, setup: base.Setup) -> tuple[list[str], str]:
        return ["import numpy as np"], _SCRIPT.format(optimizer=optimizer, dtype=dtype)
