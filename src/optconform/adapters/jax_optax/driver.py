"""What a script does to an optax transformation. `explain.script` quotes the parts it needs."""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
import optax


def with_loss(weights: Any, gradients: Any, least: float = 0.0) -> dict[str, Any]:
    """Return the extra arguments of `update`, for a bowl that has these gradients here."""

    # A line search hands on to it the arguments that it does not know.
    def loss(others: Any, obj_fn: Any = None) -> Any:
        terms = zip(*map(jax.tree.leaves, (others, weights, gradients)))
        # In 16 bits the sum would overflow, which is not the optimizer's doing.
        squares = ((x - start + g) ** 2 for x, start, g in terms)
        return least + sum(x.sum(dtype=jax.numpy.result_type(x, "float32")) for x in squares) / 2

    return {"value": loss(weights), "grad": gradients, "value_fn": loss, "obj_fn": loss}


def update(optimizer: Any, extras: Any, gradients: Any, state: Any, weights: Any) -> Any:
    more = extras(weights, gradients) if extras else {}
    updates, state = optimizer.update(gradients, state, weights, **more)
    return optax.apply_updates(weights, updates), state


class OptaxRun:
    def __init__(self, make: Any, weights: Any, dtype: str, mode: str, through: Any = None) -> None:
        jax.config.update("jax_enable_x64", dtype == "float64")
        self.optimizer, self.dtype = make(), dtype
        apply = functools.partial(update, self.optimizer, through)
        self.apply = jax.jit(apply) if mode == "jit" else apply
        self.write(weights)
        self.state = self.optimizer.init(self.weights)

    def write(self, weights: Any) -> None:
        self.weights = [jax.numpy.asarray(x, self.dtype) for x in weights]

    def read(self) -> Any:
        return [np.asarray(x, float) for x in self.weights]

    def step(self, number: int, gradients: Any) -> None:
        gradients = [jax.numpy.asarray(g, self.dtype) for g in gradients]
        self.weights, self.state = self.apply(gradients, self.state, self.weights)

    def save(self) -> Any:
        return jax.tree.leaves(self.state)

    def restore(self, weights: Any, leaves: Any) -> None:
        self.write(weights)
        self.state = jax.tree.unflatten(jax.tree.structure(self.state), leaves)
