"""Split one gradient between two replicas, so that only their sum is right."""

from __future__ import annotations

import functools
from typing import Any, Callable, Sequence

import tensorflow as tf

from ..capabilities import Capability
from .modes import device_names


@functools.lru_cache(maxsize=None)
def strategy() -> Any:
    # The collective ops of two strategies in one process collide, and one may be the caller's.
    sums = tf.distribute.ReductionToOneDevice()
    return tf.distribute.MirroredStrategy(device_names(Capability.SECOND_CPU)[::-1], sums)


def apply_in_shares(apply: Callable[[Any], Any], pairs: Sequence[Any]) -> None:
    def on_replica() -> None:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        apply([(_share(gradient, replica), variable) for gradient, variable in pairs])

    (getattr(strategy(), "run", None) or strategy().experimental_run_v2)(on_replica)


def _share(gradient: Any, replica: Any) -> Any:
    """Every other row or element: the shares add up with no rounding."""
    if isinstance(gradient, tf.IndexedSlices):
        values, indices = gradient.values[replica::2], gradient.indices[replica::2]
        return tf.IndexedSlices(values, indices, gradient.dense_shape)
    is_mine = tf.equal(tf.range(tf.size(gradient)) % 2, replica)
    return gradient * tf.reshape(tf.cast(is_mine, gradient.dtype), gradient.shape)
