"""One optimizer step as a `tf.function`."""

from __future__ import annotations

import time
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from .workloads import Workload

MakeOptimizer = Callable[[], Any]


def stock_adam() -> Any:
    return tf.compat.v1.train.AdamOptimizer()


def make_variables(optimizer: Any, values: list[np.ndarray]) -> list[Any]:
    variables = [tf.Variable(value, name=f"weight_{i}") for i, value in enumerate(values)]
    if hasattr(optimizer, "build"):
        optimizer.build(variables)
    return variables


class Step:
    """Gradients are constants outside the graph, so that only the optimizer is timed."""

    def __init__(self, make_optimizer: MakeOptimizer, workload: Workload) -> None:
        random = np.random.RandomState(0)

        def values(shape: tuple[int, ...]) -> np.ndarray:
            return random.uniform(0.5, 1, shape).astype(workload.dtype)

        def gradient(shape: tuple[int, ...]) -> Any:
            if not workload.rows:
                return tf.constant(values(shape))
            parts = (
                values((workload.rows, *shape[1:])),
                random.randint(shape[0], size=workload.rows),
            )
            return tf.IndexedSlices(*map(tf.constant, (*parts, shape)))

        self.optimizer = optimizer = make_optimizer()
        variables = make_variables(optimizer, [values(shape) for shape in workload.shapes])
        pairs = list(zip(map(gradient, workload.shapes), variables))

        def step() -> None:
            optimizer.apply_gradients(pairs)

        started = time.perf_counter()
        self.run = tf.function(step).get_concrete_function()
        self.tracing_seconds = time.perf_counter() - started
        self._variables = variables

    def __call__(self) -> None:
        self.run()
        if "GPU" in self._variables[-1].device:
            # A GPU works behind the call's back; reading a variable waits for it.
            tf.reshape(self._variables[-1], [-1])[0].numpy()
