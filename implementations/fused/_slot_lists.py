"""Slots under the names that they have in a stock Keras optimizer's checkpoint."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import tensorflow as tf

from ._stock_state import on_restore


class SlotList(tf.__internal__.tracking.AutoTrackable):
    """In a checkpoint it is a list. Those of 16-bit weights are `widened` from stock's dtype."""

    _widened: frozenset[str] = frozenset()

    def __init__(self, slots: Sequence[Any], widened: Sequence[bool]) -> None:
        for i, slot in enumerate(slots):
            setattr(self, str(i), slot)
        self._widened = frozenset(str(i) for i, is_widened in enumerate(widened) if is_widened)

    def _lookup_dependency(self, name: str, *cached: Any) -> Any:
        if name in self._widened and tf.executing_eagerly():
            on_restore(self, name, functools.partial(restored, getattr(self, name)))
            return None
        return super()._lookup_dependency(name, *cached)


def restored(variable: Any, value: Any) -> Any:
    variable.assign(tf.cast(value, variable.dtype))
    return variable
