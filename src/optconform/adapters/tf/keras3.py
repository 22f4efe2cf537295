"""Keras 3 on its TensorFlow backend."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

import keras
import tensorflow as tf
from keras.src.utils import naming

from ...trial import Gradient, Weight
from ..keras_backends import adapter as any_backend
from ..keras_backends import files
from .adapter import Pairs
from .keras2 import KerasAdapter
from .modes import to_native


class Keras3Adapter(KerasAdapter):
    builds_first = True

    def _forget_names(self) -> None:
        naming.reset_uids()

    def _variable(self, weight: Weight) -> Any:
        return any_backend.variable(weight, to_native(weight.start, tf.as_dtype(weight.dtype)))

    def _tensor_variable(self, variable: Any) -> Any:
        # Keras 3.3's own variables are no instances of `keras.Variable`.
        return variable.value if hasattr(variable, "path") else variable

    def _with_loss_scale(self) -> Any:
        return keras.optimizers.LossScaleOptimizer(self.optimizer, initial_scale=8.0)

    def _apply(self, pairs: Pairs) -> Any:
        if self._outer is not self.optimizer:
            # Unlike its forerunners, this wrapper expects gradients that are still scaled.
            scale = self._outer.scale_loss(1.0)
            pairs = [(tf.math.scalar_mul(scale, gradient), v) for gradient, v in pairs]
        return super()._apply(pairs)

    def save(self, folder: Path) -> None:
        if not self.setup.through & files.FILES:
            return super().save(folder)
        with self._scope():
            return files.save(self.optimizer, self.variables, folder, self.setup.through)

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        if not self.setup.through & files.FILES:
            return super().restore(folder, gradients)
        with self._scope():
            self.optimizer, self.variables = files.load(
                self.optimizer, self.variables, folder, self.setup.through
            )
        self._outer = self.optimizer
