"""AdamW (arXiv 1711.05101)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Mapping

from .adam import Adam
from .decay import WeightDecay
from .fields import variant


@dataclass(frozen=True)
class AdamW(WeightDecay, Adam):
    """Adam with a weight decay that bypasses the moments."""

    switches: ClassVar[Mapping[str, Any]] = {
        "decoupled_weight_decay": True,
        "weight_decouple": True,
    }

    decay_style: str = variant("scaled", "unscaled")
