"""The fused optimizers within Keras's wrapper for loss scaling, which mixed precision adds."""

from __future__ import annotations

from typing import Any, Sequence

import keras

# `compile` wraps an optimizer unasked, and the wrapper would swallow `model.optimizer.native = x`.
keras.optimizers.LossScaleOptimizer.native = property(
    lambda wrapper: wrapper.inner_optimizer.native,
    lambda wrapper, native: setattr(wrapper.inner_optimizer, "native", native),
)


class LossScaleOptimizer(keras.optimizers.LossScaleOptimizer):
    """Keras's own lists the inner optimizer's variables, and leaves them out in `set_weights`."""

    def set_weights(self, weights: Sequence[Any]) -> None:
        own = len(self.variables) - len(self.inner_optimizer.variables)
        super().set_weights(weights[:own])
        self.inner_optimizer.set_weights(weights[own:])


keras.saving.register_keras_serializable("optconform")(LossScaleOptimizer)
