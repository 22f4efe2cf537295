"""The weights and gradients that both sides get."""

from __future__ import annotations

import functools
from typing import Sequence

import numpy as np

from optconform.analysis.trial import Trial, Weight
from optconform.reference.settings import Settings

STEPS = 200
SIZES = {"small": 1e-6, "usual": 1e-2, "large": 10.0}
# With the outputs first. Some optimizers factor or pack a tensor only from 128 a side or so.
SHAPES = {
    "wide matrix": (8, 16),
    "tall matrix": (12, 6),
    "large matrix": (128, 144),
    "vector": (12,),
    "kernel": (6, 4, 3, 3),
}


def trial_of(kinds: Sequence[str], size: float) -> Trial:
    weights, columns = [], []
    for i, kind in enumerate(kinds):
        start, *gradients = _drawn(kind)
        name = f"layer_{i}/{'bias' if start.ndim == 1 else 'kernel'}"
        weights.append(Weight(name, "float64", start.astype(float), np.zeros(start.shape, bool)))
        columns.append([(np.float32(size) * g).astype(float) for g in gradients])
    return Trial(Settings(), weights, list(zip(*columns)))


@functools.lru_cache(maxsize=None)
def _drawn(kind: str) -> np.ndarray:
    """The weight, then its gradients. Half of it starts at zero, where a tiny step still shows."""
    random = np.random.RandomState(list(SHAPES).index(kind))
    drawn = random.normal(size=(1 + STEPS, *SHAPES[kind]))
    drawn[0].flat[::2] = 0
    # The norms hold, fall to a thousandth, come back, and then have a few spikes.
    scales = np.ones(STEPS)
    scales[80:160] = 1e-3 ** np.sin(np.linspace(0, np.pi, 80))
    scales[170::10] = 30 ** random.uniform(0.5, 1, 3)
    drawn[1:] = (drawn[1:].T * scales).T
    return drawn.astype(np.float32)
