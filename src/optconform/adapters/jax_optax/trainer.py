"""Run an optax transformation on parameters that are nested and named as Flax's are."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
import optax

from ..trainer import SAMPLE, Make, Parts, RealWeight, sole_optimizer
from .driver import with_loss
from .runtime import JaxTrainer

_NAMES = (
    "embedding/embedding",
    "conv/kernel",
    "conv/bias",
    "dense/kernel",
    "dense/bias",
    "layer_norm/LayerNorm/scale",
    "layer_norm/LayerNorm/bias",
    "lm_head/kernel",
)


class OptaxTrainer(JaxTrainer):
    def __init__(self, make: Make, dtype: str, parts: Parts) -> None:
        super().__init__(make, dtype, parts)
        # The model's tree. Each leaf is the number of a part, or else a tiny weight that rests.
        self._places: Any = {}
        if parts.model is None:
            self.names = _NAMES
            for i, name in enumerate(_NAMES):
                *layers, leaf = name.split("/")
                functools.reduce(lambda x, key: x.setdefault(key, {}), layers, self._places)[
                    leaf
                ] = i
        else:
            numbers = {name: i for i, name in enumerate(self.names)}
            self._places = jax.tree_util.tree_map_with_path(
                lambda path, x: numbers.get(_name(path), np.zeros([1] * np.ndim(x), dtype)),
                parts.model,
            )

    @staticmethod
    def weights_in(model: Any) -> list[RealWeight]:
        leaves = [x for x in jax.tree_util.tree_leaves_with_path(model) if hasattr(x[1], "dtype")]
        return [
            RealWeight(
                _name(path),
                x.shape,
                str(x.dtype),
                np.asarray(
                    x.ravel()[:: x.size // SAMPLE + 1] if hasattr(x, "ravel") else [], float
                ),
            )
            for path, x in leaves
            if path and hasattr(x, "shape")
        ]

    def sample(self, form: str) -> Any:
        return self._first_weights() if self.parts.model is None else self.parts.model

    def _first_weights(self) -> Any:
        return self._nested(self.split(jax.numpy.asarray(self.native(self.parts.start))))

    def _nested(self, arrays: list[Any]) -> Any:
        return jax.tree.map(lambda x: arrays[x] if isinstance(x, int) else x, self._places)

    def build(self) -> Any:
        self._optimizer = sole_optimizer(self.make(self.sample), "one transformation")
        state = self._optimizer.init(self._first_weights())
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
        pairs = zip(*map(jax.tree.leaves, (self._places, optax.apply_updates(tree, updates))))
        moved = {place: x for place, x in pairs if isinstance(place, int)}
        return [moved[i] for i in range(len(weights))], state


def _name(path: Any) -> str:
    return "/".join(jax.tree_util.keystr([key]).strip(".[]'") for key in path)


def _is_schedule(state: Any) -> bool:
    injected = getattr(state, "hyperparams_states", None)
    kinds = optax.ScaleByScheduleState, optax.contrib.ReduceLROnPlateauState
    return isinstance(state, kinds) or bool(injected)
