"""AdamW."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Mapping

from .adam import Adam
from .decay import DECOUPLING, WeightDecay
from .fields import variant


@dataclass(frozen=True)
class AdamW(WeightDecay, Adam):
    """Adam with a weight decay that bypasses the moments, and so shrinks all weights alike.

        x = x − lr · (Adam's step + λ·x)

    Attributes:
        weight_decay: λ.
        decay_style: PyTorch, Keras and optax multiply λ by the rate ("scaled"). TensorFlow Addons
            and `tf.contrib` do not ("unscaled").

    Loshchilov and Hutter, "Decoupled Weight Decay Regularization", https://arxiv.org/abs/1711.05101
    """

    switches: ClassVar[Mapping[str, Any]] = DECOUPLING

    decay_style: str = variant("scaled", "unscaled")
