"""Refuse bad hyperparameters at construction, and bad indices before a step changes anything."""

from __future__ import annotations

import math
from typing import Any, Iterable

import tensorflow as tf

from ._tensors import in_xla, may_be_in_xla, row_count


def require_in_range(name: str, value: Any, below: float = math.inf, zero: bool = True) -> Any:
    """Schedules, and tensors whose value is not known yet, pass unchecked."""
    number = tf.get_static_value(value) if tf.is_tensor(value) else value
    if callable(value) or (number is None and value is not None):
        return value
    try:
        fits = not isinstance(number, str) and (zero or number != 0) and 0 <= float(number) < below
    except TypeError:
        fits = False
    if not fits:
        raise ValueError(
            f"{name} must be a number in {'[' if zero else '('}0, {below}), not {value!r}"
        )
    return value


def is_variable(value: Any) -> bool:
    """TensorFlow's or Keras's."""
    return hasattr(value, "assign")


def require_number(name: str, value: Any) -> float:
    """For a setting that is read once, and so would not follow a variable."""
    if is_variable(value):
        raise ValueError(f"{name} must be a number, and not a variable, for it is read only once")
    return float(require_in_range(name, value))


def require_real(variable: Any) -> None:
    if not variable.dtype.is_floating:
        raise TypeError(
            f"{variable.name} is {variable.dtype.name}, and a fused optimizer takes only real "
            "floating-point weights"
        )


def require_schedule(name: str, value: Any) -> Any:
    if value is not None and not callable(value):
        raise ValueError(f"{name} must be a function of the step, not {value!r}")
    return value


def index_assertions(pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
    """Ops for an update to wait on. XLA would drop them."""
    sparse = [(g, variable) for g, variable in pairs if isinstance(g, tf.IndexedSlices)]
    if not sparse or in_xla():
        return []
    # A GPU has no kernel for the message's text.
    with tf.device("/device:CPU:0"):
        assertions = [_index_assertion(gradient.indices, variable) for gradient, variable in sparse]
    return [] if tf.executing_eagerly() else assertions


def _index_assertion(indices: Any, variable: Any) -> Any:
    rows, name = row_count(variable), getattr(variable, "path", variable.name)
    message = f"an index is outside the {f'{rows} ' * isinstance(rows, int)}rows of {name}:"
    inside = tf.reduce_all(tf.equal(indices // tf.cast(rows, indices.dtype), 0), axis=0)
    # XLA refuses text, so there the op's name has to say it.
    data = [indices] if may_be_in_xla() else [message, indices]
    return tf.raw_ops.Assert(condition=inside, data=data, summarize=100, name="indices_in_range")


def require_no_override(optimizer: Any, base: type, hooks: Iterable[str]) -> None:
    """A fused step is one for all variables, and never goes through the hooks for single ones."""
    cls = type(optimizer)
    for hook in hooks:
        if getattr(cls, hook) is not getattr(base, hook):
            raise TypeError(
                f"{cls.__name__} overrides {hook}, which a fused optimizer never calls. Derive it "
                "from a stock optimizer instead, or for weight decay use the fused AdamW."
            )
