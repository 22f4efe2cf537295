"""One optimizer step, ready to be timed."""

from __future__ import annotations

import contextlib
import time
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from .ways import WAYS, Runner, Way
from .workloads import Workload

MakeOptimizer = Callable[[], Any]


def stock_adam() -> Any:
    return tf.compat.v1.train.AdamOptimizer()


def way_for(make_optimizer: MakeOptimizer) -> Way:
    """If it takes none, the first, in which its error is then reported."""
    for way in WAYS:
        with contextlib.suppress(Exception):
            Step(make_optimizer, Workload([(4, 4)]), way)()
            return way
    return WAYS[0]


class Step:
    """Gradients are made outside the step, so that only the optimizer is timed."""

    def __init__(
        self, make_optimizer: MakeOptimizer, workload: Workload, way: Way = WAYS[0]
    ) -> None:
        random, runner = np.random.RandomState(0), Runner(way)

        def values(shape: tuple[int, ...]) -> np.ndarray:
            return random.uniform(0.5, 1, shape).astype(workload.dtype)

        def gradient(shape: tuple[int, ...]) -> Any:
            if not workload.rows:
                return runner.given(values(shape))
            rows = values((workload.rows, *shape[1:]))
            indices = random.randint(shape[0], size=workload.rows)
            return tf.IndexedSlices(runner.given(rows), runner.given(indices), tf.constant(shape))

        with runner.scope():
            optimizer, shapes = make_optimizer(), workload.shapes
            variables = [
                runner.weight(optimizer, values(s), f"weight_{i}") for i, s in enumerate(shapes)
            ]
            gradients, apply = list(map(gradient, shapes)), runner.applier(optimizer, variables)
            started = time.perf_counter()
            self._run, self.ops = runner.compile(lambda: (apply(gradients), []))
            self.tracing_seconds = time.perf_counter() - started
        self._last = None if way.in_session else variables[-1]

    def __call__(self) -> None:
        self._run()
        if self._last is not None and "GPU" in self._last.handle.device:
            # A GPU works behind the call's back; reading a variable waits for it.
            tf.reshape(self._last, [-1])[0].numpy()
