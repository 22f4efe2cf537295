"""Adam."""

from __future__ import annotations

from dataclasses import dataclass

from .bound import Value
from .moments import AdamFamily


@dataclass(frozen=True)
class Adam(AdamFamily):
    """Step along the mean gradient, over its root mean square. The usual choice for training.

        m = β1·m + (1 − β1)·g
        v = β2·v + (1 − β2)·g²
        x = x − lr · m/(1 − β1^t) / (√(v/(1 − β2^t)) + ε)

    Attributes:
        beta1, beta2: How much of the old m and v each step keeps.
        epsilon: Keeps the denominator above zero.
        epsilon_style: PyTorch and optax follow the "paper". TensorFlow and Keras add ε before v
            is debiased ("hat"), so that it counts for more in the first steps.

    Kingma and Ba, "Adam: A Method for Stochastic Optimization", https://arxiv.org/abs/1412.6980
    """

    foreign_options = ("weight_decay", "amsgrad", "nesterov")

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        return x - self.learning_rate * self._direction(m, v, t), m, v
