"""Run an optax transformation on parameters that are nested and named as Flax's are."""

from __future__ import annotations

import functools
from typing import Any

import jax
import optax

from ..trainer import START, sole_optimizer
from .driver import with_loss
from .runtime import JaxTrainer


class OptaxTrainer(JaxTrainer):
    names = (
        "embedding/embedding",
        "conv/kernel",
        "conv/bias",
        "dense/kernel",
        "dense/bias",
        "layer_norm/LayerNorm/scale",
        "layer_norm/LayerNorm/bias",
        "lm_head/kernel",
    )

    def sample(self, form: str) -> Any:
        return self._nested(self.split(jax.numpy.asarray(self.native(START))))

    def _nested(self, arrays: list[Any]) -> dict[str, Any]:
        tree: dict[str, Any] = {}
        for name, array in zip(self.names, arrays):
            *layers, leaf = name.split("/")
            functools.reduce(lambda node, key: node.setdefault(key, {}), layers, tree)[leaf] = array
        return tree

    def build(self) -> Any:
        self._optimizer = sole_optimizer(self.make(self.sample), "one transformation")
        state = self._optimizer.init(self.sample("params"))
        self.is_scheduled = any(map(_is_schedule, jax.tree.leaves(state, is_leaf=_is_schedule)))
        return state

    def apply(self, weights: list[Any], gradients: list[Any], state: Any) -> tuple[Any, Any]:
        tree, given = self._nested(weights), self._nested(gradients)
        try:
            updates, state = self._optimizer.update(given, state, tree)
        except TypeError:
            # A schedule that follows the loss would mean nothing on a made-up one.
            takes_more = isinstance(self._optimizer, optax.GradientTransformationExtraArgs)
            if self.is_scheduled or not takes_more:
                raise
            # It may require the loss. With a least value of 0, Polyak's step size would never vary.
            more = with_loss(tree, given, least=1.0)
            updates, state = self._optimizer.update(given, state, tree, **more)
        tree = optax.apply_updates(tree, updates)
        return [functools.reduce(dict.__getitem__, n.split("/"), tree) for n in self.names], state


def _is_schedule(state: Any) -> bool:
    injected = getattr(state, "hyperparams_states", None)
    kinds = optax.ScaleByScheduleState, optax.contrib.ReduceLROnPlateauState
    return isinstance(state, kinds) or bool(injected)
