"""Run a Keras optimizer on JAX without state, as `fit` does."""

from __future__ import annotations

from typing import Any

import keras

from ..jax_optax.runtime import JaxTrainer
from .trainer import KerasTrainer


class JaxKerasTrainer(JaxTrainer, KerasTrainer):
    def build(self) -> Any:
        self.build_optimizer()
        return [variable.value for variable in self.optimizer.variables]

    def apply(self, weights: list[Any], gradients: list[Any], state: Any) -> tuple[Any, Any]:
        with keras.StatelessScope(list(zip(self.optimizer.variables, state))):
            gradients = self.scaled(gradients)
        moved, state = self.optimizer.stateless_apply(state, gradients, self.of_trained(weights))
        changed = dict(zip(self.trained, moved))
        return [changed.get(i, weight) for i, weight in enumerate(weights)], state
