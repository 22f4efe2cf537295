"""Run a Keras optimizer in a `tf.function`, as `fit` does."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np
import tensorflow as tf

from ..keras_backends.trainer import KerasTrainer


class Keras3Trainer(KerasTrainer):
    _loop: Any = None

    def restart(self) -> None:
        """Put back each variable that the steps touch, since tracing anew would take seconds."""
        if self._loop is None:
            with tf.device("cpu"):
                self.build_optimizer()
                size = self.parts.size
                row, rows = (tf.TensorSpec(shape, self.dtype) for shape in ([size], [None, size]))
                loop = tf.function(self._steps)
                self._loop = loop.get_concrete_function(row, rows, tf.TensorSpec([], tf.bool))
            self._first_values = [(x, x.numpy()) for x in self._loop.variables]
        for variable, value in self._first_values:
            variable.assign(value)

    def _parts(self, row: Any) -> list[Any]:
        return [tf.reshape(row[x], shape) for x, shape in zip(self.parts.slices, self.shapes)]

    def _steps(self, start: Any, gradients: Any, holds: Any) -> Any:
        count = tf.shape(gradients)[0]
        after, weights = tf.TensorArray(self.dtype, count), start
        for i in tf.range(count):
            for weight, x in zip(self.weights, self._parts(tf.where(holds, start, weights))):
                weight.assign(x)
            given = self.scaled(self._parts(gradients[i]))
            self.optimizer.apply_gradients(zip(given, self.of_trained(self.weights)))
            weights = tf.concat([tf.reshape(weight, [-1]) for weight in self.weights], 0)
            after = after.write(i, weights)
        return after.stack()

    def steps(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> Any:
        return self._loop(*map(tf.constant, (weights, gradients, holds))).numpy()


class Keras2Trainer(Keras3Trainer):
    @property
    def keras(self) -> Any:
        return importlib.import_module("tf_keras" if "tf_keras" in sys.modules else "keras")

    def scaled(self, gradients: list[Any]) -> list[Any]:
        return self.of_trained(gradients)
