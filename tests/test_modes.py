"""How the harness drives TensorFlow, and reports what it raises."""

import contextlib
import time

import pytest
import tensorflow as tf

from optconform.conformance.adapters.tf.modes import EXECUTORS, Session, v1
from optconform.conformance.ports import blame


def test_a_variable_may_start_from_an_earlier_one():
    def slow():
        time.sleep(0.1)
        return 2.0

    with contextlib.closing(Session(soft_placement=True)) as mode:
        with mode.scope():
            first = v1.Variable(tf.reshape(tf.py_function(slow, [], tf.float32), ()))
            second = v1.Variable(first.read_value() + 1)
        mode.initialize()
        assert mode.read([second]) == [3]


@pytest.mark.parametrize("name", ["eager", "function", "session"])
def test_a_kernels_error_is_told_by_its_message(name):
    with contextlib.closing(EXECUTORS[name](soft_placement=True)) as mode:
        step = mode.compile(
            lambda x: tf.debugging.check_numerics(x, "a bad value"), [tf.TensorSpec(())]
        )
        with pytest.raises(tf.errors.OpError) as raised:
            step(float("nan"))
    assert "a bad value" in blame.one_line(raised.value)


def test_what_an_update_made_before_it_raised_can_be_read():
    made = []

    def update():
        made.append(v1.Variable(3.0))
        raise NotImplementedError

    with contextlib.closing(Session(soft_placement=True)) as mode:
        with pytest.raises(NotImplementedError):
            mode.compile(update, [])
        assert mode.read(made) == [3]
