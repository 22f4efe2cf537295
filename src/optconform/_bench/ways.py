"""The ways to run a step. A port and stock Adam are timed in the first that the port takes."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable, NamedTuple, Sequence

import tensorflow as tf

v1 = tf.compat.v1


class Way(NamedTuple):
    in_session: bool = False
    with_global_step: bool = False


# TensorFlow 1's users train in sessions.
WAYS = [
    Way(in_session, with_global_step)
    for in_session in (False, True)[tf.__version__.startswith("1.") :]
    for with_global_step in (False, True)
]


class Runner:
    """Make the variables within `scope()`, and then `compile` a function that uses them."""

    def __init__(self, way: Way) -> None:
        self.way = way
        self._graph = tf.Graph() if way.in_session else None

    def scope(self) -> Any:
        return self._graph.as_default() if self._graph else contextlib.nullcontext()

    def variable(self, value: Any, **options: Any) -> Any:
        return v1.Variable(value, use_resource=True, **options)

    def weight(self, optimizer: Any, value: Any, name: str) -> Any:
        """Keras 3's optimizers may read what only its own variables have, such as a path."""
        if self._graph or not hasattr(optimizer, "stateless_apply"):
            return self.variable(value, name=name)
        import keras

        return keras.Variable(value, dtype=value.dtype.name, name=name)

    def given(self, value: Any) -> Any:
        """An input that no compiler can fold into the step."""
        return (
            self.variable(value, trainable=False).read_value()
            if self._graph
            else tf.constant(value)
        )

    def applier(self, optimizer: Any, variables: Sequence[Any]) -> Callable[[Sequence[Any]], Any]:
        if hasattr(optimizer, "build"):
            optimizer.build(variables)
        counted = {}
        if self.way.with_global_step:
            counted["global_step"] = self.variable(0, dtype=tf.int64, trainable=False)
        return lambda gradients: optimizer.apply_gradients(
            list(zip(gradients, variables)), **counted
        )

    def compile(self, step: Callable[[], tuple[Any, Any]]) -> tuple[Callable[[], Any], Any]:
        """`step` gives its update and a list of results. This gives it as a call, and its ops."""
        if self._graph is None:
            function = tf.function(lambda: step()[1]).get_concrete_function()
            return function, function.graph.get_operations()
        fetches, session = step(), v1.Session(graph=self._graph)
        initializer = v1.global_variables_initializer()

        @functools.lru_cache(maxsize=None)
        def prepared() -> Any:
            """Not before the first call, so that this does not count as tracing."""
            session.run(initializer)
            return session.make_callable(fetches)

        return lambda: prepared()()[1], _needed_for(fetches[0])


def _needed_for(update: Any) -> set[Any]:
    """A session's graph also holds the ops that make and initialise the variables."""
    found, pending = set(), [getattr(update, "op", update)]
    while pending:
        op = pending.pop()
        if op not in found:
            found.add(op)
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return found
