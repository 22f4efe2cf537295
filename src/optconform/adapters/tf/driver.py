"""What a script does to a TensorFlow optimizer. `explain.script` quotes the parts it needs."""

from __future__ import annotations

import tempfile
from typing import Any

import numpy as np
import tensorflow as tf


def through_config(optimizer: Any) -> Any:
    return type(optimizer).from_config(optimizer.get_config())


def tensor(values: Any, dtype: str, like: Any = None, index: str = "int32") -> Any:
    if isinstance(values, tuple):
        return tf.IndexedSlices(
            tensor(values[1], dtype), tf.constant(values[0], index), tf.shape(like)
        )
    return None if values is None else tf.cast(np.asarray(values, float), dtype)


class TensorFlowRun:
    def __init__(
        self,
        make: Any,
        weights: Any,
        dtype: str,
        mode: str,
        index: str = "int32",
        through: Any = None,
    ) -> None:
        tf.compat.v1.enable_eager_execution()
        self.optimizer = through(make()) if through else make()
        self.dtype, self.index = dtype, index
        kind = tf.keras.Variable if hasattr(self.optimizer, "stateless_apply") else tf.Variable
        self.variables = [kind(tensor(x, dtype), dtype=dtype) for x in weights]
        if hasattr(self.optimizer, "build"):
            self.optimizer.build(self.variables)
        options = {"jit_compile": True} if mode == "xla" else {}
        self.run = self.apply if mode == "eager" else tf.function(self.apply, **options)

    def apply(self, gradients: Any) -> None:
        self.optimizer.apply_gradients(list(zip(gradients, self.variables)))

    def write(self, weights: Any) -> None:
        for variable, x in zip(self.variables, weights):
            variable.assign(tensor(x, self.dtype))

    def read(self) -> Any:
        return [x.numpy().astype(float) for x in self.variables]

    def step(self, number: int, gradients: Any) -> None:
        self.run([tensor(g, self.dtype, x, self.index) for g, x in zip(gradients, self.variables)])

    def save(self) -> Any:
        folder = tempfile.TemporaryDirectory()
        return tf.train.Checkpoint(optimizer=self.optimizer, weights=self.variables).write(
            f"{folder.name}/state"
        ), folder

    def restore(self, weights: Any, saved: Any) -> None:
        # State that does not exist yet is restored as it appears, while this object lives.
        self.checkpoint = tf.train.Checkpoint(optimizer=self.optimizer, weights=self.variables)
        self.checkpoint.restore(saved[0]).expect_partial()

    def change(self, group: int, settings: Any) -> None:
        for name, value in settings.items():
            setattr(self.optimizer, name, value)


class SessionRun:
    def __init__(
        self, make: Any, weights: Any, dtype: str, mode: str, index: str = "int32"
    ) -> None:
        tf.compat.v1.disable_eager_execution()
        self.session = tf.compat.v1.Session()
        self.optimizer, self.dtype, self.index = make(), dtype, index
        self.variables = [
            tf.compat.v1.Variable(tensor(x, dtype), use_resource=mode != "ref") for x in weights
        ]
        self.initialized: Any = set()
        self.initialize()

    def initialize(self) -> None:
        for variable in tf.compat.v1.global_variables():
            if variable.name not in self.initialized:
                self.initialized.add(variable.name)
                self.session.run(variable.initializer)

    def write(self, weights: Any) -> None:
        self.session.run([v.assign(tensor(x, self.dtype)) for v, x in zip(self.variables, weights)])

    def read(self) -> Any:
        return [np.asarray(x, float) for x in self.session.run(self.variables)]

    def step(self, number: int, gradients: Any) -> None:
        pairs = [
            (tensor(g, self.dtype, x, self.index), x) for g, x in zip(gradients, self.variables)
        ]
        update = self.optimizer.apply_gradients(pairs)
        self.initialize()
        self.session.run(update)
