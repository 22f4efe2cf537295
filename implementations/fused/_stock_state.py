"""Take over the state that a stock optimizer, or an earlier fused one, has saved."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import numpy as np


def in_keras_order(saved: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
    """AMSGrad's saved state, whose last entries are m, v and v's maximum for these variables.

    Keras lists all maxima last, and early fused files list each after its v. A file does not say
    which it is, but only in the right order is each v between zero and its maximum.
    """
    count = len(shapes)
    start = len(saved) - 3 * count
    slots = [np.asarray(slot) for slot in saved[start:]]
    regrouped = [slot for i, slot in enumerate(slots) if i % 3 < 2] + slots[2::3]

    def is_sound(order: Sequence[np.ndarray]) -> bool:
        triples = zip(order[0 : 2 * count : 2], order[1 : 2 * count : 2], order[2 * count :])
        return all(
            m.shape == v.shape == largest.shape == shape and not np.any((v < 0) | (v > largest))
            for shape, (m, v, largest) in zip(shapes, triples)
        )

    if start < 0 or is_sound(slots) or not is_sound(regrouped):
        return list(saved)
    return [*saved[:start], *regrouped]


def on_restore(holder: Any, name: str, take: Callable[[Any], Any]) -> None:
    """Hand `take` what a `tf.train.Checkpoint` holds under `name`, in the dtype that it has there.

    Call this in `_lookup_dependency`, and find nothing there. TensorFlow then sets the checkpoint's
    entry aside for later, which is the one moment at which its own dtype can be read. `take`
    returns the variable that stands for the entry.
    """

    class Waiting(list):  # type: ignore[type-arg]
        def append(self, position: Any) -> None:
            (value,) = position.value_tensors().values()
            variable = take(value)
            position.bind_object(variable)
            # This is how `assert_consumed` knows that it was restored.
            variable._update_uid = position.checkpoint.restore_uid

    holder._deferred_dependencies[name] = Waiting()
