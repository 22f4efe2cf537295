"""AddSign."""

from __future__ import annotations

from dataclasses import dataclass

from . import settings, signs
from .bound import Value
from .fields import hyperparameter


@dataclass(frozen=True)
class AddSign(signs.SignRule):
    """Double the gradient where it agrees in sign with its moving average, and drop it elsewhere.

        m = β·m + (1 − β)·g
        x = x − lr · (α + d·sign(g)·sign(m)) · g

    Attributes:
        alpha: α, the factor where either sign is 0.
        beta: How much of the old m each step keeps.
        sign_decay: d, as in `PowerSign`.

    Of the frameworks only `tf.contrib` has it.

    Bello and others, "Neural Optimizer Search with Reinforcement Learning",
    https://arxiv.org/abs/1709.07417
    """

    learning_rate: Value = settings.learning_rate(0.1)
    alpha: Value = hyperparameter(1.0, probes=(1.5, 1.0, 0.25), optional=True)
    beta: Value = signs.beta()
    sign_decay: Value = signs.sign_decay()

    def _factor(self, agreement: Value) -> Value:
        return self.alpha + agreement
