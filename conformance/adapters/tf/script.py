"""The TensorFlow part of a stand-alone script."""

from __future__ import annotations

from ..base import Setup
from ..capabilities import Capability, Role

_COMMON = """\
import tensorflow as tf

tf.compat.v1.{switch}_eager_execution()
variables = [tf.compat.v1.Variable(x, use_resource={is_resource}) for x in start]
optimizer = {optimizer}
{build}

def native(gradient, x):
    if isinstance(gradient, tuple):
        indices, values = gradient
        return tf.IndexedSlices(tf.constant(values), tf.constant(indices, tf.{index}), tf.shape(x))
    return None if gradient is None else tf.constant(gradient)


{decorator}def apply(gradients):
    {result}optimizer.apply_gradients(list(zip(gradients, variables)))


"""
_EAGER = """\
def step(weights, gradients):
    for variable, x in zip(variables, weights):
        variable.assign(x)
    apply([native(g, x) for g, x in zip(gradients, weights)])
    return [variable.numpy() for variable in variables]
"""
_SESSION = """\
session = tf.compat.v1.Session()


def step(weights, gradients):
    update = apply([native(g, x) for g, x in zip(gradients, weights)])
    for variable in tf.compat.v1.global_variables():
        if not session.run(tf.compat.v1.is_variable_initialized(variable)):
            session.run(variable.initializer)
    session.run([variable.assign(x) for variable, x in zip(variables, weights)])
    session.run(update)
    return session.run(variables)
"""


def step_function(optimizer: str, setup: Setup, builds_first: bool) -> str:
    in_session = Role.DEFERRED in setup.mode.roles
    traced = Role.TRACED in setup.mode.roles or (in_session and builds_first)
    decorator = (
        "@tf.function(jit_compile=True)\n" if Role.XLA in setup.mode.roles else "@tf.function\n"
    )
    return _COMMON.format(
        switch="disable" if in_session else "enable",
        is_resource=Capability.REF_VARIABLES not in setup.mode.needs,
        optimizer=optimizer,
        build="optimizer.build(variables)\n" * builds_first,
        index=setup.index,
        decorator=decorator * (traced or Role.XLA in setup.mode.roles),
        result="return " * (in_session and not traced),
    ) + (_SESSION if in_session else _EAGER)
