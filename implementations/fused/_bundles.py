"""Give the native op all of its slots' handles in one tensor, a bundle.

Each call of a `tf.function` pays for each tensor that it captures. With small variables, that costs
several times what their update does.
"""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow as tf
from tensorflow.python.framework.auto_control_deps import register_acd_resource_resolver

_CANNOT_BE_SAVED = (
    "It holds a step that was traced with native=True. Give tf.saved_model.save the tf.function "
    "itself and not its concrete function, or use native=False."
)


def bundled(handles: Sequence[Any]) -> Sequence[Any]:
    """The same handles in order, in one tensor if a function would capture them."""
    # In a session's graph, handles have no value yet.
    if not tf.inside_function() or any(map(tf.is_symbolic_tensor, handles)):
        return handles
    with tf.init_scope():
        bundle = tf.stack(handles)
    bundle.bundled_handles = handles
    # A SavedModel could not tell which variables the bundle stands for.
    graph = tf.compat.v1.get_default_graph()
    while graph.building_function:
        graph.mark_as_unsaveable(_CANNOT_BE_SAVED)
        graph = graph.outer_graph
    return [bundle]


@register_acd_resource_resolver  # type: ignore[untyped-decorator]
def _add_bundled_slots(op: Any, reads: Any, writes: Any) -> bool:
    """Keep a step in program order with a function's own reads and writes of the slots.

    TensorFlow orders the ops that share a handle. It calls this for each op, and so also for the
    calls, branches and loops that hold a step. The result says whether `writes` grew.
    """
    if not any(handle.shape.rank == 1 for handle in writes):
        return False
    captures, count = getattr(op.graph, "captures", ()), len(writes)
    written = [outer for outer, inner in captures if inner in writes]
    slots = {id(slot) for outer in written for slot in getattr(outer, "bundled_handles", ())}
    if slots:
        # A variable that the function takes as an argument is not a capture, and may be a slot too.
        others = {id(inner) for outer, inner in captures if id(outer) not in slots}
        writes.update(x for x in op.graph.inputs if x.dtype == tf.resource and id(x) not in others)
    return len(writes) > count
