"""A whole ResNet-32 training step on a synthetic CIFAR-shaped batch."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np
import tensorflow as tf

from .steps import MakeOptimizer
from .ways import WAYS, Runner, Way
from .workloads import WORKLOADS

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
