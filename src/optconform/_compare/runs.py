"""The weights and gradients that both sides get, and how far apart their steps are."""

from __future__ import annotations

import functools
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from optconform.analysis.trial import Recording, Trial, Weight
from optconform.reference import Rule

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
# Rounding decides a sign or a threshold about once in so many steps of single elements.
_ONE_IN = 500_000


class Steps(NamedTuple):
    """What became of one weight, by step."""

    moves: np.ndarray
    # How much of each move may be the rounding of the weight itself.
    rounding: np.ndarray


def trial_of(rule: Rule, kinds: Sequence[str], size: float, dtype: str, is_turned: bool) -> Trial:
    """`is_turned` is for a framework that keeps a layer's outputs on the last axis."""
    weights, columns = [], []
    for i, kind in enumerate(kinds):
        start, *gradients = (x.T.copy() if is_turned else x for x in _drawn(kind))
        name = f"layer_{i}/{'bias' if start.ndim == 1 else 'kernel'}"
        weights.append(Weight(name, dtype, start.astype(float), np.zeros(start.shape, bool)))
        columns.append([(np.float32(size) * g).astype(float) for g in gradients])
    return Trial(rule, weights, list(zip(*columns)))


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


def steps_in(recording: Recording, kinds: Sequence[str], is_turned: bool) -> dict[str, Steps]:
    found = {}
    for i, kind in enumerate(kinds):
        before, after = (
            np.array([step[i].T if is_turned else step[i] for step in weights])
            for weights in (recording.before, recording.after)
        )
        # A port may take float64 weights, and still round them to float32.
        with np.errstate(all="ignore"):
            dtype = np.float32 if np.array_equal(after, after.astype(np.float32)) else np.float64
            found[kind] = Steps(after - before, np.finfo(dtype).eps * np.abs(after))
    return found


def differences(a: Mapping[str, Steps], b: Mapping[str, Steps]) -> dict[str, float]:
    return {kind: _difference(a[kind], b[kind]) for kind in a}


def _difference(a: Steps, b: Steps) -> float:
    """The length of the difference over that of the longer steps. Undefined steps count as 100%."""
    if not (np.isfinite(a.moves).all() and np.isfinite(b.moves).all()):
        return 1.0
    apart = np.maximum(np.abs(a.moves - b.moves) - a.rounding - b.rounding, 0).ravel()
    kept = apart.size - apart.size // _ONE_IN
    longer = max(np.linalg.norm(a.moves), np.linalg.norm(b.moves))
    return float(np.linalg.norm(np.partition(apart, kept - 1)[:kept]) / (longer or 1))
