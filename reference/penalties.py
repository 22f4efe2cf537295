"""The L1 and L2 penalties that FTRL, AdagradDA and the proximal rules share."""

from __future__ import annotations

from typing import Any

import numpy as np

from .bound import Value
from .fields import hyperparameter


def l1_field() -> Any:
    return _strength(1, probes=(0.125, 0.75, 0.0))


def l2_field() -> Any:
    return _strength(2, probes=(0.375, 1.5, 0.0), optional=True)


def _strength(n: int, **more: Any) -> Any:
    names = [f"l{n}_regularization_strength", f"l{n}_regularization", f"l{n}_reg", f"lambda{n}"]
    return hyperparameter(0.0, aliases=names, ends=(1e-5,), **more)


def soft_threshold(x: Value, threshold: Value) -> Value:
    """Move each element towards zero by `threshold`, and stop at zero."""
    return np.sign(x) * np.maximum(np.abs(x) - threshold, 0)
