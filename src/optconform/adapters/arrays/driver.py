"""What a script does to an optimizer on plain arrays.

`explain.script` quotes the parts it needs.
"""

from __future__ import annotations

import pickle
import random
from typing import Any

import numpy as np


class ArrayRun:
    def __init__(self, make: Any, weights: Any, dtype: str) -> None:
        self.make, self.dtype = make, dtype
        self.write(weights)
        self.renew()

    def renew(self) -> None:
        self.seed(0)
        self.optimizer = self.make()

    def seed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)

    def write(self, weights: Any) -> None:
        self.weights = [np.array(x, self.dtype) for x in weights]

    def read(self) -> Any:
        return [x.astype(float) for x in self.weights]

    def step(self, number: int, gradients: Any) -> None:
        self.seed(number + 1)
        step = getattr(self.optimizer, "step", self.optimizer)
        self.write(step(self.weights, [np.array(g, self.dtype) for g in gradients]) or self.weights)

    def save(self) -> bytes:
        return pickle.dumps(self.optimizer.save())

    def restore(self, weights: Any, state: bytes) -> None:
        self.write(weights)
        self.optimizer.load(pickle.loads(state))
