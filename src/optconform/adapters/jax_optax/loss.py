"""A loss for the optax optimizers that ask for one, such as Polyak's step size or a line search."""

from __future__ import annotations

from typing import Any

import jax


def loss_arguments(weights: Any, gradients: Any, least: float = 0.0) -> dict[str, Any]:
    """The extra arguments of `update`, for a bowl that has these gradients at these weights."""

    # A line search hands on to it the arguments that it does not know.
    def loss(others: Any, obj_fn: Any = None) -> Any:
        terms = zip(*map(jax.tree.leaves, (others, weights, gradients)))
        return least + sum(((x - start + g) ** 2).sum() / 2 for x, start, g in terms)

    return {"value": loss(weights), "grad": gradients, "value_fn": loss, "obj_fn": loss}
