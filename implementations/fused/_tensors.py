"""Small facts about TensorFlow that the updates rely on."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf
from tensorflow.python.ops import control_flow_ops, control_flow_util

IS_TENSORFLOW_1 = tf.__version__.startswith("1.")


def in_xla() -> bool:
    if tf.executing_eagerly():
        return False
    return bool(control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()))


def may_be_in_xla() -> bool:
    """TensorFlow 1 does not tell a function that it is being traced for XLA."""
    if tf.executing_eagerly() or not IS_TENSORFLOW_1:
        return in_xla()
    return bool(tf.compat.v1.get_default_graph().building_function)


def is_resource(variable: Any) -> bool:
    return hasattr(variable, "handle")


def row_count(variable: Any) -> Any:
    """A number, unless the variable was made with `validate_shape=False`."""
    rows = tf.TensorShape(variable.shape)[:1].num_elements()
    return tf.shape(variable)[0] if rows is None else rows


def state_dtype(dtype: Any) -> Any:
    """16 bits hold neither 0.999, nor the usual epsilon, nor the square of a gradient."""
    return tf.float64 if tf.as_dtype(dtype).base_dtype == tf.float64 else tf.float32


def summed_rows(gradient: Any) -> Any:
    """The same sparse gradient, with each row named once."""
    rows, places = tf.unique(gradient.indices)
    values = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
    return tf.IndexedSlices(values, rows, gradient.dense_shape)


def summed_for_scatter(gradient: Any, variable: Any) -> Any:
    """Each index with the sum of all values for its row. It may still be named several times."""
    if not may_be_in_xla():
        return summed_rows(gradient)
    # Before TensorFlow 2.16, XLA cannot compile what depends on the size of `tf.unique`'s result.
    # So each row is summed at the first place that names it.
    indices, count = gradient.indices, tf.size(gradient.indices)
    own_places, rows = tf.range(count), tf.cast(row_count(variable), indices.dtype)
    firsts = tf.gather(tf.math.unsorted_segment_min(own_places, indices, rows), indices)
    # XLA's gather clamps a bad index, whose values must not join another row's.
    places = tf.where(tf.equal(indices // rows, 0), firsts, own_places)
    sums = tf.math.unsorted_segment_sum(gradient.values, places, count)
    return tf.IndexedSlices(tf.gather(sums, places), indices)


def rows_in_use(gradient: Any) -> Any:
    """A dense gradient as a sparse one, which names the rows that are not all zero."""
    gradient = tf.convert_to_tensor(gradient)
    in_use = tf.reduce_any(tf.not_equal(gradient, 0), axis=list(range(1, gradient.shape.rank)))
    rows = tf.cast(tf.where(in_use)[:, 0], tf.int32)
    return tf.IndexedSlices(tf.gather(gradient, rows), rows, tf.shape(gradient))


def run_kernel(name: str, variables: dict[str, Any], **inputs: Any) -> Any:
    """Run a training kernel in its resource form or its ref form."""
    if is_resource(variables["var"]):
        handles = {key: variable.handle for key, variable in variables.items()}
        return getattr(tf.raw_ops, f"Resource{name}")(**handles, **inputs)
    return getattr(tf.raw_ops, name)(**variables, **inputs).op


def run_if(condition: Any, branch: Callable[[], Any]) -> Any:
    """A branch on one device's variables, as one op.

    TensorFlow would lower it to switches for each variable, which cost time when it is not taken.
    """
    if tf.executing_eagerly():
        return branch() if condition else None
    done = tf.cond(condition, branch, tf.no_op)
    op = getattr(done, "op", done)
    while op.type == "Identity":
        op = op.inputs[0].op
    if op.type == "If":
        op._set_attr("_lower_using_switch_merge", tf.compat.v1.AttrValue(b=False))
    return done


def retrace_under_xla() -> None:
    """Call this for an op that XLA lacks.

    A function that is traced now may be called under XLA later. TensorFlow then traces it anew, so
    that it gets plain ops, only if this hook says so.
    """
    if not tf.executing_eagerly():
        control_flow_ops.XLAControlFlowContext.RequiresUniqueFunctionRetracing = lambda self: True
