"""How the harness drives TensorFlow, and reports what it raises."""

import contextlib
import time

import pytest
import tensorflow as tf

from optconform.adapters.base import Setup
from optconform.adapters.calls import one_line
from optconform.adapters.tf.modes import EXECUTORS, Session, v1
from optconform.api import visiting
from optconform.port.fitting import inputs_for
from optconform.port.loading import load_ports
from optconform.port.port import Training
from optconform.port.selection import Selection
from optconform.trial import Path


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
    assert "a bad value" in one_line(raised.value)


def test_what_an_update_made_before_it_raised_can_be_read():
    made = []

    def update():
        made.append(v1.Variable(3.0))
        raise NotImplementedError

    with contextlib.closing(Session(soft_placement=True)) as mode:
        with pytest.raises(NotImplementedError):
            mode.compile(update, [])
        assert mode.read(made) == [3]


@pytest.mark.parametrize("port", load_ports(["fused"], Selection("adam")), ids=lambda p: p.name)
def test_slots_are_named_alike_in_each_case_unless_the_process_is_a_users(port):
    trial = inputs_for(port, "float32", Path.DENSE, "names").trial(steps=1)

    def names():
        with Training(port, trial, Setup(port.api.usual_mode)) as training:
            state = training.advance().adapter.optimizer.variables
            return [getattr(v, "path", v.name) for v in (state() if callable(state) else state)]

    first = names()
    assert names() == first
    with visiting():
        assert names() != first
