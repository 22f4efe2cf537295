"""A traced native step captures its slots as one tensor, and must act as if it did not."""

import gc
import subprocess
import sys
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf

from optconform.implementations.fused import keras as fused
from optconform.implementations.fused import v1 as fused_v1
from tests.commands import needs_compiler

pytestmark = needs_compiler


class Trainer(tf.Module):
    """Each step takes the momentum halfway to its gradient."""

    def __init__(self):
        self.x = tf.Variable(0.0)
        self.optimizer = fused_v1.PowerSign(1.0, base=1, beta=0.5, native=True)
        self.step(0.0)

    @property
    def momentum(self):
        return self.optimizer.get_slot(self.x, "m")

    def step(self, gradient):
        self.optimizer.apply_gradients([(gradient, self.x)])

    @tf.function(input_signature=[tf.TensorSpec([])])
    def train(self, gradient):
        if gradient > 0:
            self.step(gradient)
        return self.momentum.read_value()


def directly(action):
    action()


def in_a_function(action):
    tf.function(lambda: action(), autograph=False)()


def in_a_branch(action):
    tf.cond(tf.random.uniform([]) < 2, action, lambda: None)


def in_a_loop(action):
    tf.while_loop(lambda i: i < 1, lambda i: [[action(), i + 1][1]], [0])


def in_all_three(action):
    in_a_function(lambda: in_a_loop(lambda: in_a_branch(action)))


def slowly(value):
    """So that an op that does not wait for this one overtakes it."""
    ones = tf.ones((200, 200)) + 0 * tf.random.uniform([])
    return value + 0 * tf.reduce_sum(ones @ ones @ ones)


WRAPPERS = [directly, in_a_function, in_a_branch, in_a_loop, in_all_three]


@pytest.mark.parametrize("around_use", [directly, in_all_three])
@pytest.mark.parametrize("around_step", WRAPPERS)
def test_steps_and_other_uses_of_a_slot_run_in_program_order(around_step, around_use):
    trainer, seen = Trainer(), tf.Variable(0.0)

    def assign(variable, value):
        around_use(lambda: [variable.assign(value()), None][1])

    @tf.function(autograph=False)
    def program():
        assign(trainer.momentum, lambda: slowly(2.0))
        around_step(lambda: trainer.step(4.0))
        around_step(lambda: trainer.step(slowly(9.0)))
        assign(seen, trainer.momentum.read_value)
        assign(trainer.momentum, lambda: -1.0)

    for _ in range(3):
        program()
        assert [float(seen), float(trainer.momentum)] == [6, -1]


def test_a_slot_that_is_an_argument_keeps_its_order_too():
    trainer = Trainer()

    @tf.function
    def program(momentum):
        momentum.assign(slowly(2.0))
        trainer.step(slowly(4.0))
        return momentum.read_value()

    assert [float(program(trainer.momentum)) for _ in range(3)] == [3, 3, 3]


@pytest.mark.parametrize("module", [fused, fused_v1])
def test_a_function_captures_one_handle_for_each_weight_and_not_its_slots(module):
    def captures(count):
        weights = [tf.Variable([1.0]) for _ in range(count)]
        optimizer = module.AMSGrad(native=True)
        step = tf.function(lambda: [optimizer.apply_gradients([(x + 1, x) for x in weights]), 0][1])
        return len(step.get_concrete_function().captured_inputs)

    assert captures(5) - captures(1) == 4


def test_a_function_in_a_sessions_graph_takes_the_slots_one_by_one():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        trainer = Trainer()
        momentum = trainer.train(4.0)
        session.run(tf.compat.v1.global_variables_initializer())
        assert session.run(momentum) == 2


def test_a_traced_step_sees_slots_that_were_restored_later(tmp_path):
    trainer = Trainer()
    assert float(trainer.train(4.0)) == 2
    path = tf.train.Checkpoint(trainer).write(str(tmp_path / "saved"))
    trainer.train(100.0)
    tf.train.Checkpoint(trainer).read(path).assert_consumed()
    assert float(trainer.train(4.0)) == 3


def test_a_bundle_goes_with_its_function():
    trainer = Trainer()
    captures = trainer.train.get_concrete_function().captured_inputs
    (bundle,) = (weakref.ref(tensor) for tensor in captures if tensor.shape.rank)
    del trainer, captures
    gc.collect()
    assert bundle() is None


@pytest.mark.slow
def test_a_saved_model_trains_on_in_a_process_without_the_op(tmp_path):
    saved = tf.Module()
    saved.x, saved.optimizer = tf.Variable(0.0), fused.PowerSign(1.0, base=1, native=True)
    saved.train = tf.function(lambda: [saved.optimizer.apply([tf.ones([])], [saved.x]), 0][1])
    saved.train()
    tf.saved_model.save(saved, str(tmp_path))
    program = "import tensorflow as tf; m = tf.saved_model.load('.'); m.train(); print(float(m.x))"
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "-2.0\n", result.stderr
    assert "ResourceApplyOnePass" in str(saved.train.get_concrete_function().graph.as_graph_def())


def test_saving_a_step_that_is_already_traced_says_what_to_do(tmp_path):
    trainer = Trainer()
    with pytest.raises(ValueError, match="function itself and not its concrete function"):
        tf.saved_model.save(trainer, str(tmp_path), trainer.train.get_concrete_function())


def test_keras_fits_alike_in_both_settings_with_several_steps_a_call():
    def fitted(native):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)])
        optimizer = fused.Adam(0.1, gradient_accumulation_steps=2, use_ema=True, native=native)
        model.compile(optimizer, "mse", steps_per_execution=4, jit_compile=False)
        model.fit(np.ones((8, 2)), np.zeros((8, 3)), batch_size=1, verbose=0)
        return np.concatenate([np.ravel(x) for x in model.get_weights()])

    assert fitted(True) == pytest.approx(fitted(False), abs=1e-6)
