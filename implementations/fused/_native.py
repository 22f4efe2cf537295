"""Hand dense updates on a CPU to the op of _one_pass.cc."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf
from tensorflow.python.saved_model.save_context import in_save_context

from ._build import library
from ._bundles import bundled
from ._rules import Entry, Rule, Scalars
from ._tensors import is_resource, retrace_under_xla

# The op's `Scalars` has the same order.
COLUMNS = [
    *("rate", "rate_decay", "beta1", "beta2", "epsilon", "rate_warming_up"),
    *("rate_back", "epsilon_back", "beta", "logbase", "sign_decay"),
]


def is_usable() -> bool:
    """A process that opens a SavedModel has not loaded the op."""
    return not in_save_context()


def serves(variable: Any) -> bool:
    """Another job's process has not loaded the op."""
    device = tf.DeviceSpec.from_string(variable.device)
    # The op would pull a graph's unplaced variables off the GPU.
    kind = device.device_type or ("GPU" if tf.config.get_visible_devices("GPU") else "CPU")
    return is_resource(variable) and kind == "CPU" and device.job in (None, "localhost")


def update(rule: Rule, updates: Sequence[tuple[Entry, Scalars]]) -> Any:
    """The variables are all on one device, and the scalars are float64."""
    retrace_under_xla()
    distinct = {id(s): s for _, s in updates}
    row_of = {key: row for row, key in enumerate(distinct)}
    table = [[s.get(name, 0.0) for name in COLUMNS] for s in distinct.values()]
    with tf.device(updates[0][0].variable.device):
        return library().resource_apply_one_pass(
            variables=[entry.variable.handle for entry, _ in updates],
            slots=bundled([slot.handle for entry, _ in updates for slot in entry.slots]),
            gradients=[entry.gradient for entry, _ in updates],
            scalars=tf.convert_to_tensor(table, tf.float64),
            rule=type(rule).__name__,
            rows=[row_of[id(s)] for _, s in updates],
        )
