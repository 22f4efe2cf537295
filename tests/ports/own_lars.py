"""A user's own rule that has the name of a built-in one, and a port of it on plain arrays."""

from dataclasses import dataclass

import numpy as np

from optconform.reference import Rule, hyperparameter


@dataclass(frozen=True)
class LARS(Rule):
    """SGD with momentum, in which each tensor's gradient is scaled to that tensor's own size.

    You, Gitman and Ginsburg, "Large Batch Training of Convolutional Networks",
    https://arxiv.org/abs/1708.03888
    """

    slots = ("b",)
    elementwise = False

    momentum: float = hyperparameter(0.9, probes=(0.75, 0.5), below=1)
    trust: float = hyperparameter(0.001, probes=(0.25, 0.5), aliases=["trust_coefficient"])

    def update(self, x, g, t, b):
        weight, gradient = np.linalg.norm(x), np.linalg.norm(g)
        ratio = np.where(np.minimum(weight, gradient) > 0, self.trust * weight / gradient, 1.0)
        b = self.momentum * b + self.learning_rate * ratio * g
        return x - b, b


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
