"""Quasi-hyperbolic momentum, as a rule from outside the package."""

from dataclasses import dataclass

from optconform.reference import Rule, hyperparameter


@dataclass(frozen=True)
class QHM(Rule):
    """Step along a blend of the gradient and its moving average.

    Ma and Yarats, "Quasi-hyperbolic momentum and Adam for deep learning",
    https://arxiv.org/abs/1810.06801
    """

    slots = ("m",)

    momentum: float = hyperparameter(0.999, probes=(0.75, 0.5), aliases=["beta"], below=1)
    nu: float = hyperparameter(0.7, probes=(0.625, 0.25))

    def update(self, x, g, t, m):
        m = self.momentum * m + (1 - self.momentum) * g
        return x - self.learning_rate * ((1 - self.nu) * g + self.nu * m), m
