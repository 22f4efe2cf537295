"""Lion (arXiv 2302.06675), as a rule from outside the package."""

from dataclasses import dataclass

import numpy as np

from optconform.reference import Rule, hyperparameter


@dataclass(frozen=True)
class Lion(Rule):
    """Step by the sign of a blend of the gradient and its moving average."""

    slots = ("m",)

    beta1: float = hyperparameter(0.9, probes=(0.75, 0.5), aliases=["b1"], below=1)
    beta2: float = hyperparameter(0.99, probes=(0.875, 0.5), aliases=["b2"], below=1)
    weight_decay: float = hyperparameter(0.0, probes=(0.25, 0.03125))

    def update(self, x, g, t, m):
        direction = np.sign(self.beta1 * m + (1 - self.beta1) * g)
        m = self.beta2 * m + (1 - self.beta2) * g
        return x - self.learning_rate * (direction + self.weight_decay * x), m
