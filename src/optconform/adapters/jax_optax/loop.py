"""Many steps in one compiled call, for optax and for Keras on JAX."""

from __future__ import annotations

import abc
import pickle
from typing import Any

import jax
import numpy as np

from ..trainer import STRETCH, Make, Trainer


class JaxTrainer(Trainer):
    def __init__(self, make: Make, dtype: str) -> None:
        super().__init__(make, dtype)
        self.scopes.callback(jax.config.update, "jax_enable_x64", jax.config.jax_enable_x64)
        # Both sides may be JAX's, so this is never switched off for one of them.
        jax.config.update("jax_enable_x64", True)
        self.scopes.enter_context(jax.default_device(jax.devices("cpu")[0]))
        self._first_state: Any = None
        self._loop = jax.jit(self._steps)

    @abc.abstractmethod
    def build(self) -> Any:
        """Build the recipe, and return its state."""

    @abc.abstractmethod
    def apply(self, weights: list[Any], gradients: list[Any], state: Any) -> tuple[Any, Any]:
        """The next weights and state."""

    def restart(self) -> None:
        if self._first_state is None:
            state, flat = self.build(), np.zeros(sum(map(np.prod, self.shapes)), self.dtype)
            # A loop's state keeps its dtypes, and the first step may widen them.
            later = jax.eval_shape(self._step, flat, flat, state)[1]
            self._first_state = jax.tree.map(_with_dtype_of, state, later)
        self._state = self._first_state

    def _step(self, weights: Any, gradients: Any, state: Any) -> tuple[Any, Any]:
        moved, state = self.apply(self.split(weights), self.split(gradients), state)
        return jax.numpy.concatenate([x.ravel() for x in moved]).astype(self.dtype), state

    def _steps(self, start: Any, rows: Any, count: Any, holds: Any, state: Any) -> Any:
        def step(i: Any, carried: Any) -> Any:
            weights, rows, state = carried
            weights, state = self._step(jax.numpy.where(holds, start, weights), rows[i], state)
            return weights, rows.at[i].set(weights), state

        return jax.lax.fori_loop(0, count, step, (start, rows, state))

    def steps(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> Any:
        # Every call has the same shapes, so that one compilation serves.
        padded = np.pad(gradients, [(0, STRETCH - len(gradients)), (0, 0)])
        _, after, self._state = self._loop(weights, padded, len(gradients), holds, self._state)
        return np.asarray(after)[: len(gradients)]

    def save(self) -> bytes:
        return pickle.dumps(jax.device_get(jax.tree.leaves(self._state)))

    def restore(self, saved: bytes) -> None:
        leaves = jax.device_put(pickle.loads(saved))
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), leaves)


def _with_dtype_of(array: Any, later: Any) -> Any:
    return jax.numpy.asarray(array, later.dtype)
