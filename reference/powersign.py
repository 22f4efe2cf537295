"""PowerSign."""

from __future__ import annotations

import math
from dataclasses import dataclass

from . import settings, signs
from .bound import Value
from .fields import hyperparameter


@dataclass(frozen=True)
class PowerSign(signs.SignRule):
    """Scale the gradient up where it agrees in sign with its moving average, and down elsewhere.

        m = β·m + (1 − β)·g
        x = x − lr · base^(d·sign(g)·sign(m)) · g

    Attributes:
        beta: How much of the old m each step keeps.
        sign_decay: d, as a function of the step, such as `LinearDecay`. Without one, d = 1.

    Of the frameworks only `tf.contrib` has it.

    Bello and others, "Neural Optimizer Search with Reinforcement Learning",
    https://arxiv.org/abs/1709.07417
    """

    learning_rate: Value = settings.learning_rate(0.1)
    base: Value = hyperparameter(math.e, probes=(2.0, 3.5, 0.75), optional=True)
    beta: Value = signs.beta()
    sign_decay: Value = signs.sign_decay()

    def _factor(self, agreement: Value) -> Value:
        return self.base**agreement
