"""AMSGrad."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Mapping

import numpy as np

from .adam import Adam
from .bound import Value
from .fields import variant, with_values
from .moments import AdamFamily


@dataclass(frozen=True)
class Maximum(AdamFamily):
    """The largest second moment so far, w, in place of the current one, for any Adam-like rule.

    `maximum` is "raw" (debias after the maximum) or "debiased" (before it).
    """

    amsgrad: ClassVar[bool] = True
    # Holds w while the rule's own update runs.
    _maxima: ClassVar[list[Value]]

    maximum: str = variant("raw", "debiased")

    def update(self, x: Value, g: Value, t: int, *slots: Value) -> tuple[Value, ...]:
        rule = with_values(self, _maxima=[slots[-1]])
        return (*super(Maximum, rule).update(x, g, t, *slots[:-1]), rule._maxima[-1])

    def _denominator(self, v: Value, c2: Value) -> Value:
        if not self.amsgrad:
            return super()._denominator(v, c2)
        if self.maximum == "debiased":
            v, c2 = v / c2, 1
        self._maxima.append(self._largest(self._maxima[0], v))
        return super()._denominator(self._maxima[-1], c2)

    def _largest(self, w: Value, v: Value) -> Value:
        return np.maximum(w, v)


@dataclass(frozen=True)
class AMSGrad(Maximum, Adam):
    """Adam with the largest second moment so far, so that no element's rate ever grows back.

        w = max(w, v)
        x = x − lr · m/(1 − β1^t) / (√(w/(1 − β2^t)) + ε)

    Attributes:
        maximum: PyTorch and Keras debias after the maximum ("raw"), and optax before it
            ("debiased"). The paper never does ("uncorrected").

    Reddi, Kale and Kumar, "On the Convergence of Adam and Beyond", https://arxiv.org/abs/1904.09237
    """

    slots = ("m", "v", "w")
    switches: ClassVar[Mapping[str, Any]] = {"amsgrad": True}

    maximum: str = variant("raw", "debiased", "uncorrected")

    def _corrections(self, t: int) -> tuple[Value, Value]:
        return (1, 1) if self.maximum == "uncorrected" else super()._corrections(t)
