"""Drive an optimizer that takes NumPy weights and gradients, and returns the new weights."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from ...errors import Failure, NotOffered
from ...trial import Gradient
from .. import base
from ..calls import calling
from .driver import ArrayRun


class ArrayAdapter(base.Adapter):
    driver = ArrayRun

    def create_variables(self) -> None:
        self.write([weight.start for weight in self.trial.weights])

    def renew(self) -> None:
        schedules = base.tabulate_schedules(self.trial)
        self.optimizer = self.build(**schedules)

    def _typed(self, values: Sequence[Any]) -> list[np.ndarray]:
        return [np.array(x, weight.dtype) for x, weight in zip(values, self.trial.weights)]

    def write(self, values: Sequence[np.ndarray]) -> None:
        self.variables = self._typed(values)

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        self._given = self._typed(gradients)
        with calling("`step`"):
            step = getattr(self.optimizer, "step", self.optimizer)
            returned = step(self.variables, list(self._given))
            # An optimizer that returns nothing has written into the weights.
            new = [np.asarray(x) for x in (self.variables if returned is None else returned)]
        shapes, wanted = [x.shape for x in new], [weight.shape for weight in self.trial.weights]
        if shapes != wanted:
            raise Failure(
                f"step must return a list of the shapes {wanted!s:.80}, not {shapes!s:.80}"
            )
        self.write(new)

    def read(self) -> list[np.ndarray]:
        return [x.astype(np.float64) for x in self.variables]

    def last_gradients(self) -> list[np.ndarray]:
        return [g.astype(np.float64) for g in self._given]

    def overwrite_gradients(self) -> None:
        for gradient in self._given:
            gradient.fill(0)

    def _entries(self) -> list[tuple[Any, Any]]:
        """Return the holder and key of each number or array in the optimizer's attributes."""

        def within(holder: Any, depth: int) -> list[tuple[Any, Any]]:
            found = []
            for key in holder if isinstance(holder, dict) else range(len(holder)):
                if isinstance(holder[key], (list, dict)) and depth:
                    found += within(holder[key], depth - 1)
                elif isinstance(holder[key], (int, float, np.number, np.ndarray)):
                    found += [(holder, key)] if np.asarray(holder[key]).dtype.kind in "fiu" else []
            return found

        return within(getattr(self.optimizer, "__dict__", {}), 3)

    def typed_state(self) -> list[tuple[np.ndarray, str]]:
        arrays = (np.asarray(holder[key]) for holder, key in self._entries())
        return [(x.astype(float), base.dtype_name(x.dtype.name, x.size)) for x in arrays]

    def set_state(self, position: int, value: np.ndarray) -> None:
        holder, key = self._entries()[position]
        old = holder[key]
        holder[key] = value.astype(old.dtype) if isinstance(old, np.ndarray) else type(old)(value)

    def save(self, folder: Path) -> None:
        if not (hasattr(self.optimizer, "save") and hasattr(self.optimizer, "load")):
            raise NotOffered("saving, through the methods save and load")
        with calling("pickling what `save` returns"):
            (folder / "state").write_bytes(pickle.dumps(self.optimizer.save()))

    @calling("`load`")
    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        self.optimizer.load(pickle.loads((folder / "state").read_bytes()))
