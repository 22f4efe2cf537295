"""MLX's Adam as a plain array port."""

import mlx.core as mx
import mlx.optimizers
import numpy as np


def as_tree(arrays):
    return {f"layer_{i}": mx.array(x) for i, x in enumerate(arrays)}


class MlxAdam:
    def __init__(self, learning_rate, betas=(0.9, 0.999), eps=1e-8, bias_correction=True):
        self.inner = mlx.optimizers.Adam(learning_rate, list(betas), eps, bias_correction)

    def step(self, weights, gradients):
        if any(x.dtype == np.float64 for x in weights):
            raise TypeError("MLX would narrow float64 to float32")
        stepped = self.inner.apply_gradients(as_tree(gradients), as_tree(weights))
        return [np.array(x) for x in stepped.values()]

    def save(self):
        return self.inner.state

    def load(self, state):
        self.inner.state = state
