"""The steps that are timed: an optimizer's alone, or a whole ResNet-32 training step.

An optimizer and stock Adam are timed in the first way to run a step that the optimizer takes.
"""

from __future__ import annotations

import contextlib
import functools
import time
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from ..adapters.tf.graphs import ancestors
from . import WORKLOADS, Workload

v1 = tf.compat.v1


class Way(NamedTuple):
    """How a step is run: in a `tf.function` or a session, and with a global step or without."""

    in_session: bool = False
    with_global_step: bool = False


# TensorFlow 1's users train in sessions.
WAYS = [
    Way(in_session, with_global_step)
    for in_session in (False, True)[tf.__version__.startswith("1.") :]
    for with_global_step in (False, True)
]


class Runner:
    """Make the variables within `scope()`, and then `compile` a function that uses them."""

    def __init__(self, way: Way) -> None:
        self.way = way
        self._graph = tf.Graph() if way.in_session else None

    def scope(self) -> Any:
        return self._graph.as_default() if self._graph else contextlib.nullcontext()

    def variable(self, value: Any, **options: Any) -> Any:
        return v1.Variable(value, use_resource=True, **options)

    def weight(self, optimizer: Any, value: Any, name: str) -> Any:
        """Make a weight. Keras 3's optimizers get Keras's variables, whose path they may read."""
        if self._graph or not hasattr(optimizer, "stateless_apply"):
            return self.variable(value, name=name)
        import keras

        return keras.Variable(value, dtype=value.dtype.name, name=name)

    def given(self, value: Any) -> Any:
        """Return an input that no compiler can fold into the step."""
        return (
            self.variable(value, trainable=False).read_value()
            if self._graph
            else tf.constant(value)
        )

    def applier(self, optimizer: Any, variables: Sequence[Any]) -> Callable[[Sequence[Any]], Any]:
        if hasattr(optimizer, "build"):
            optimizer.build(variables)
        names = ["global_step"] if self.way.with_global_step else []
        counted = {name: self.variable(0, dtype=tf.int64, trainable=False) for name in names}
        return lambda gradients: optimizer.apply_gradients(
            list(zip(gradients, variables)), **counted
        )

    def compile(self, step: Callable[[], tuple[Any, Any]]) -> tuple[Callable[[], Any], Any]:
        """Return a step as a call, and its ops. `step` returns its update and a list of results."""
        if self._graph is None:
            function = tf.function(lambda: step()[1]).get_concrete_function()
            return function, function.graph.get_operations()
        fetches, session = step(), v1.Session(graph=self._graph)
        initializer = v1.global_variables_initializer()

        @functools.lru_cache(maxsize=None)
        def prepared() -> Any:
            """Start the session at the first call, so that this does not count as tracing."""
            session.run(initializer)
            return session.make_callable(fetches)

        return lambda: prepared()()[1], ancestors(fetches[0])


MakeOptimizer = Callable[[], Any]


def stock_adam() -> Any:
    return tf.compat.v1.train.AdamOptimizer()


def way_for(make_optimizer: MakeOptimizer) -> Way:
    """Return the first way in which the optimizer takes a step.

    If there is none, return the first of all, whose error is then reported.
    """
    for way in WAYS:
        with contextlib.suppress(Exception):
            Step(make_optimizer, Workload([(4, 4)]), way)()
            return way
    return WAYS[0]


class Step:
    """One optimizer step. Its gradients are made beforehand, so that they are not timed."""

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


BATCH = 32


def training_step(make_optimizer: MakeOptimizer, way: Way = WAYS[0]) -> Callable[[], Any]:
    random, runner = np.random.RandomState(0), Runner(way)
    starts = [
        np.ones(shape) if i % 3 == 1 else random.normal(0, np.prod(shape[:-1]) ** -0.5, shape)
        for i, shape in enumerate(WORKLOADS["resnet32"].shapes)
    ]

    def step() -> tuple[Any, Any]:
        with tf.GradientTape() as tape:
            logits = _logits(images, weights)
            loss = tf.reduce_mean(
                tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
            )
        return apply(tape.gradient(loss, weights)), [loss]

    with runner.scope():
        optimizer = make_optimizer()
        weights = [
            runner.weight(optimizer, x.astype(np.float32), f"weight_{i}")
            for i, x in enumerate(starts)
        ]
        images = runner.given(random.normal(size=(BATCH, 32, 32, 3)).astype(np.float32))
        labels = runner.given(random.randint(10, size=BATCH))
        apply = runner.applier(optimizer, weights)
        run, _ = runner.compile(step)
    return lambda: float(run()[0])


def _logits(images: Any, weights: Sequence[Any]) -> Any:
    def layer(x: Any, i: int) -> Any:
        kernel, scale, offset = weights[3 * i : 3 * i + 3]
        stride = 2 if i and kernel.shape[3] > kernel.shape[2] else 1
        x = tf.nn.conv2d(x, kernel, stride, "SAME")
        return tf.compat.v1.nn.fused_batch_norm(x, scale, offset)[0]

    x = tf.nn.relu(layer(images, 0))
    for i in range(1, 31, 2):
        y = layer(tf.nn.relu(layer(x, i)), i + 1)
        wider = int(y.shape[3] - x.shape[3])
        x = tf.pad(x[:, ::2, ::2], [[0, 0], [0, 0], [0, 0], [0, wider]]) if wider else x
        x = tf.nn.relu(x + y)
    return tf.reduce_mean(x, axis=[1, 2]) @ weights[-2] + weights[-1]
