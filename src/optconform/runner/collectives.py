"""Draw inputs for several ranks, and find out what an optimizer's ranks exchange by themselves."""

from __future__ import annotations

import contextlib
import enum
from dataclasses import replace
from typing import Any, Sequence

import numpy as np

from optconform.reference.fields import with_values
from optconform.reference.settings import Settings

from ..adapters.base import Sharding
from ..adapters.capabilities import Capability
from ..errors import Ending
from ..hyperparameters import Setting
from ..inputs import Inputs, cached
from ..port.port import Port
from ..trial import Trial
from .ranks import record_on_ranks

# Ordinary weights, of which each rank has its own copy. gloo gathers only tensors of one shape.
_WEIGHT_LISTS = [(8, 6), (7,), (6, 8), (5, 5)], [(8, 6)] * 4
# This share of the elements speaks for all. The smallest weight has more than the rest.
_MOST = 0.98


def trial_for_ranks(
    port: Port, setting: Setting | None, shapes: Sequence[Any], dtype: str, seed: str, steps: int
) -> Trial:
    """Draw a trial for shards. No bound judges it, so it has the inputs of ordinary training."""
    own = with_values(port.settings, **{setting.field: setting.value} if setting else {})
    names = "rank", "refused_ranks", "largest", "longest_side"
    limits = type("Shapes", (Settings,), {name: getattr(own, name) for name in names})
    trial = Inputs(limits(), dtype, seed=seed).trial(shapes, steps + own.quiet_steps)
    return _tilted(replace(trial, settings=own))


def _tilted(trial: Trial) -> Trial:
    """Give rows and columns scales of their own, or a shard would look like its whole weight."""

    def tilt(values: np.ndarray, step: int, steepness: int) -> np.ndarray:
        # Powers of two need no rounding. The slope changes, since most optimizers ignore a scale.
        places = [np.arange(side) * 4 // side for side in values.shape[:2]]
        first, *others = np.meshgrid(*places, indexing="ij", sparse=True)
        powers = ((first + step // 2) % 4 - sum(others)) // steepness
        scales = 2.0 ** np.reshape(powers, np.shape(powers) + (1,) * (values.ndim - 2))
        return np.asarray(values * scales / 2)

    started = trial.starting_at([tilt(weight.start, 4, 2) for weight in trial.weights])
    return started.with_gradients(lambda step, _, gradient: tilt(gradient, step, 1))


class Exchange(enum.Enum):
    """What the ranks of an optimizer exchange when each holds ordinary weights."""

    NOTHING = enum.auto()
    # Each works out the steps of some weights from its own gradients, as Muon and Shampoo do.
    STEPS = enum.auto()
    GRADIENTS = enum.auto()


@cached
def exchange_of(port: Port, setting: Setting | None) -> tuple[Exchange, list[Any]]:
    """Return what its ranks exchange, and the shapes of some ordinary weights that they take."""
    for shapes in _WEIGHT_LISTS if Capability.PROCESSES in port.api.has else ():
        # If no list works, `whole_on_each_rank` reports that.
        with contextlib.suppress(Ending):
            trial = trial_for_ranks(port, setting, shapes, "float32", "exchange", 1)
            own, other = _followed(port, trial, 1)
            if np.mean(own | other) < _MOST:
                return Exchange.GRADIENTS, shapes
            if np.mean(own) >= _MOST:
                return Exchange.NOTHING, shapes
            # A share of the work is fixed. If the values choose the rank, that is a reduction.
            is_fixed = np.mean(own == _followed(port, trial, -1)[0]) >= _MOST
            return Exchange.STEPS if is_fixed else Exchange.GRADIENTS, shapes
    return Exchange.NOTHING, _WEIGHT_LISTS[0]


def _followed(port: Port, trial: Trial, sign: int) -> tuple[np.ndarray, np.ndarray]:
    """Give two ranks opposite gradients, and find whose each element follows.

    Returns which elements follow the rank's own, and which the other's. Both have the same norms,
    so a statistic that the ranks share cannot look like their sum.
    """
    signs, every = (sign, -sign), range(len(trial.weights))
    sharding = Sharding((2,), [None for _ in every], factors=[[x for _ in every] for x in signs])
    views = record_on_ranks(port, trial, port.api.usual_mode, sharding)
    alone = [port.record(trial.with_gradients(lambda _, __, g: x * g)) for x in signs]  # noqa: B023
    taken, own, other = (
        np.concatenate([run.moves(i).sum(axis=0) for run in runs for i in every], axis=None)
        for runs in (views, alone, alone[::-1])
    )
    # In bfloat16, a small element's rounding is that of a typical one.
    near = (np.abs(own - other) + np.median(np.abs(own - other))) / 32
    return np.abs(taken - own) <= near, np.abs(taken - other) <= near
