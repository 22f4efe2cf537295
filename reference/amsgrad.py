"""AMSGrad (arXiv 1904.09237)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Mapping

import numpy as np

from .bound import Value
from .fields import variant
from .moments import AdamFamily


@dataclass(frozen=True)
class AMSGrad(AdamFamily):
    """Adam with the largest second moment so far, w, in place of the current one.

    `maximum` is "raw" (debias after the maximum), "debiased" (before it) or "uncorrected"
    (never, as in the paper).
    """

    slots = ("m", "v", "w")
    switches: ClassVar[Mapping[str, Any]] = {"amsgrad": True}

    maximum: str = variant("raw", "debiased", "uncorrected")

    def update(self, x: Value, g: Value, t: int, m: Value, v: Value, w: Value) -> tuple[Value, ...]:
        m, v = self._moments(g, m, v)
        c1, c2 = (1, 1) if self.maximum == "uncorrected" else self._corrections(t)
        if self.maximum == "debiased":
            w = self._largest(w, v / c2)
            denominator = self._denominator(w, 1)
        else:
            w = self._largest(w, v)
            denominator = self._denominator(w, c2)
        return x - self.learning_rate * (m / c1 / denominator), m, v, w

    def _largest(self, w: Value, v: Value) -> Value:
        return np.maximum(w, v)
