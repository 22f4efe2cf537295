"""What a script does to a Keras 3 optimizer. `explain.script` quotes the parts it needs."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np


def through_config(optimizer: Any) -> Any:
    return type(optimizer).from_config(optimizer.get_config())


def tensor(values: Any, dtype: str) -> Any:
    # Not every backend takes bfloat16 from NumPy.
    array = np.array(values, "float32" if dtype == "bfloat16" else dtype)
    return keras.ops.cast(keras.ops.convert_to_tensor(array, array.dtype.name), dtype)


class KerasRun:
    def __init__(self, make: Any, weights: Any, dtype: str, through: Any = None) -> None:
        # Set KERAS_BACKEND to the framework that the first lines name.
        self.variables = [keras.Variable(tensor(x, dtype), dtype=dtype) for x in weights]
        self.optimizer, self.dtype = through(make()) if through else make(), dtype
        self.optimizer.build(self.variables)

    def write(self, weights: Any) -> None:
        for variable, x in zip(self.variables, weights):
            variable.assign(tensor(x, self.dtype))

    def read(self) -> Any:
        return [keras.ops.convert_to_numpy(x).astype(float) for x in self.variables]

    def step(self, number: int, gradients: Any) -> None:
        self.optimizer.apply(
            [g if g is None else tensor(g, self.dtype) for g in gradients], self.variables
        )

    def save(self) -> Any:
        store: Any = {}
        self.optimizer.save_own_variables(store)
        return store

    def restore(self, weights: Any, store: Any) -> None:
        self.write(weights)
        self.optimizer.load_own_variables(store)
