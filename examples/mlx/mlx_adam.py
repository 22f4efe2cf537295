"""MLX's Adam as a plain array port."""

import mlx.core as mx
import mlx.optimizers
import numpy as np


class MlxAdam:
    def __init__(self, learning_rate, betas=(0.9, 0.999), eps=1e-8, bias_correction=True):
        self.inner = mlx.optimizers.Adam(learning_rate, list(betas), eps, bias_correction)

    def step(self, weights, gradients):
        if weights[0].dtype == np.float64:
            raise TypeError("MLX would narrow float64 to float32")
        weights, gradients = ([mx.array(x) for x in arrays] for arrays in (weights, gradients))
        return [np.array(x) for x in self.inner.apply_gradients(gradients, weights)]

    def save(self):
        return self.inner.state

    def load(self, state):
        self.inner.state = state
