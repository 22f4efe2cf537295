"""Training with the fused optimizers through the v1 API."""

import math
import time

import numpy as np
import pytest
import tensorflow as tf

from optconform import reference
from optconform.implementations.fused import v1 as fused
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from tests.ports import catalogue

v1 = tf.compat.v1
each_rule = pytest.mark.parametrize("name", fused.__all__)


@each_rule
@pytest.mark.parametrize("use_resource", [False, True])
def test_minimize_with_a_global_step_locking_a_constraint_and_a_saver(name, use_resource, tmp_path):
    def session_after(steps, restore):
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.Variable(
                [1.0, 2.0], use_resource=use_resource, constraint=lambda x: tf.maximum(x, 0.7)
            )
            step = v1.train.create_global_step()
            update = getattr(fused, name)(0.1, use_locking=True).minimize(x * x, step)
            saver, path = v1.train.Saver(), str(tmp_path / "saved")
            saver.restore(session, path) if restore else session.run(
                v1.global_variables_initializer()
            )
            for _ in range(steps):
                session.run(update)
            saver.save(session, path)
            return session.run([x, step])

    decay = {"weight_decay": 0.004} if name == "AdamW" else {}
    rule, x = getattr(reference, name)(learning_rate=0.1, **decay), np.array([1.0, 2.0])
    state = rule.init(x)
    for _ in range(8):
        x, state = rule.step(x, 2 * x, state)
        x = np.maximum(x, 0.7)
    session_after(3, restore=False)
    weights, steps = session_after(5, restore=True)
    assert (weights, steps) == (pytest.approx(x, abs=1e-5), 8)


def test_a_checkpoint_of_float16_weights_keeps_its_float32_slots(tmp_path):
    def start():
        x, optimizer = tf.Variable(np.ones(2, "float16")), fused.Adam(0.1)
        return x, optimizer, tf.train.Checkpoint(x=x, optimizer=optimizer)

    def train(x, optimizer):
        for g in (1e-3, -3e-3):
            optimizer.apply_gradients([(tf.constant([g, 300], "float16"), x)])
        return x.numpy().tolist()

    x, optimizer, checkpoint = start()
    train(x, optimizer)
    new_x, new_optimizer, restored = start()
    restored.restore(checkpoint.save(str(tmp_path / "checkpoint")))
    assert train(new_x, new_optimizer) == train(x, optimizer)
    assert new_optimizer.get_slot(new_x, "v").dtype == tf.float32


@each_rule
def test_there_are_no_slots_beyond_the_rules_own(name):
    x, optimizer = tf.Variable([1.0]), getattr(fused, name)()
    optimizer.minimize(lambda: x * x, var_list=[x])
    expected = {"AMSGrad": ["m", "v", "vhat"], "PowerSign": ["m"]}.get(name, ["m", "v"])
    assert optimizer.get_slot_names() == expected


@each_rule
def test_float32_variables_go_through_a_fused_kernel(name):
    x, optimizer = tf.Variable([1.0]), getattr(fused, name)()

    @tf.function
    def step():
        optimizer.apply_gradients([(tf.ones(1), x)])

    kernels = {op.type for op in step.get_concrete_function().graph.get_operations()}
    assert kernels & {"ResourceApplyAdam", "ResourceApplyAdamWithAmsgrad", "ResourceApplyPowerSign"}


@pytest.mark.parametrize(
    "port", load_ports(["fused-lazy"], Selection("radam")), ids=lambda p: p.name
)
def test_lazy_updates_conform(port):
    """tox gives all of fused-lazy the whole suite."""
    results = catalogue.results(port, ["repeated_indices", "bad_indices", "xla"])
    assert {result.outcome.value for _, result in results} - {"skipped"} == {"passed"}


@pytest.mark.parametrize("dtype", [tf.int32, tf.int64])
def test_under_xla_a_lazy_step_sums_repeated_rows_and_drops_a_bad_index(dtype):
    x, optimizer = tf.Variable(tf.zeros((3, 1))), fused.PowerSign(1.0, base=1, sparse="lazy")

    @tf.function(jit_compile=True)
    def step(indices):
        rows = tf.IndexedSlices(tf.constant([[1.0], [2.0], [4.0], [8.0]]), indices)
        optimizer.apply_gradients([(rows, x)])

    step(tf.constant([2, 0, 2, 3], dtype))
    assert np.ravel(x).tolist() == [-2, 0, -5]


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": -1},
        {"learning_rate": np.float32("nan")},
        {"beta1": -0.1},
        {"epsilon": math.inf},
    ],
)
def test_a_bad_hyperparameter_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        fused.RAdam(**settings)


@each_rule
@pytest.mark.parametrize("use_resource", [False, True])
def test_a_weight_stays_until_its_gradient_has_read_it(name, use_resource):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.Variable(1.0, use_resource=use_resource)
        with tf.control_dependencies([tf.py_function(lambda: time.sleep(0.05), [], [])]):
            gradient = 2 * x.read_value()
        update = getattr(fused, name)(0.1).apply_gradients([(gradient, x)])
        session.run(v1.global_variables_initializer())
        for _ in range(3):
            before = session.run(x)
            assert session.run([gradient, update])[0] == 2 * before
