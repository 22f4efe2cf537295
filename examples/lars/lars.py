"""LARS, as a rule from outside the package."""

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
