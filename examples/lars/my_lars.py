"""LARS on plain arrays."""

import numpy as np


class MyLARS:
    def __init__(self, lr=0.1, momentum=0.9, trust_coefficient=0.001):
        self.lr, self.momentum, self.trust = lr, momentum, trust_coefficient
        self.velocities = {}

    def step(self, weights, gradients):
        for i, (x, g) in enumerate(zip(weights, gradients)):
            norms = [np.linalg.norm(array.astype(np.float64)) for array in (x, g)]
            ratio = self.trust * norms[0] / norms[1] if all(norms) else 1.0
            self.velocities[i] = self.momentum * self.velocities.get(i, 0) + self.lr * ratio * g
        return [x - self.velocities[i] for i, x in enumerate(weights)]
