"""Unusual uses of the fused optimizers give stock Keras's result, or an error."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from optconform.adapters.tf import modes
from optconform.implementations.fused import keras as fused
from optconform.implementations.fused import v1 as fused_v1

X, Y = np.ones((8, 4), "float32"), np.ones(8, "float32")


def test_variables_from_a_generator_are_updated():
    x = keras.Variable([1.0, 2.0])
    fused.Adam(0.1).apply([tf.ones(2)], (v for v in [x]))
    assert x.numpy() == pytest.approx([0.9, 1.9], abs=1e-5)


def test_an_optimizer_from_outside_the_strategys_scope_is_refused():
    optimizer, strategy = fused.Adam(0.1), modes.strategy()
    with strategy.scope():
        x = keras.Variable([1.0])
    with pytest.raises(RuntimeError, match="outside the scope"):
        strategy.run(lambda: optimizer.apply([tf.ones(1)], [x]))
    assert (int(optimizer.iterations), x.numpy()[0]) == (0, 1)


@pytest.mark.parametrize("module", [fused, fused_v1])
@pytest.mark.parametrize("start", [1 + 1j, 5])
def test_a_weight_that_is_no_real_float_is_refused(module, start):
    x = tf.Variable([start])
    with pytest.raises(TypeError, match="only real floating-point weights"):
        module.Adam(1.0).apply_gradients([(tf.ones_like(x), x)])
    assert x.numpy()[0] == start


@pytest.mark.parametrize("kind", [tf.Variable, keras.Variable])
@pytest.mark.parametrize("name", ["beta_1", "beta_2", "epsilon"])
def test_a_setting_follows_its_variable(name, kind):
    def trained(module):
        x, setting = keras.Variable([0.0]), kind(0.875)
        optimizer = module.Adam(0.1, **{name: setting})
        optimizer.build([x])
        step = tf.function(lambda g: optimizer.apply([g], [x]))
        step(tf.ones(1))
        setting.assign(0.25)
        step(-3 * tf.ones(1))
        return x.numpy()[0], float(optimizer.get_config()[name])

    assert trained(fused) == pytest.approx(trained(keras.optimizers), rel=1e-4)


def test_a_setting_that_is_read_once_takes_no_variable():
    for arguments in (
        {"learning_rate": tf.Variable(0.1)},
        {"lr_multiplier": {"": tf.Variable(2.0)}},
    ):
        with pytest.raises(ValueError, match="not a variable"):
            fused.Adam(**arguments)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("clipping", ["clipvalue", "clipnorm", "global_clipnorm"])
def test_clipping_sees_the_sum_of_repeated_rows(clipping, jit_compile):
    x, optimizer = keras.Variable([0.0, 0.0]), fused.PowerSign(1.0, 1.0, **{clipping: 1.0})
    optimizer.build([x])

    @tf.function(jit_compile=jit_compile)
    def step(values, rows):
        optimizer.apply([tf.IndexedSlices(values, rows, tf.constant([2]))], [x])

    step(tf.constant([3.0, -2.5]), tf.constant([0, 0]))
    assert x.numpy() == pytest.approx([-0.5, 0])


@pytest.mark.parametrize("module", [fused, fused_v1])
@pytest.mark.parametrize("gradient", [tf.ones(1, "float64"), tf.ones(1, "float16"), np.ones(1)])
def test_a_gradient_may_have_another_dtype(module, gradient):
    x = tf.Variable([0.0])
    module.Adam(0.1).apply_gradients([(gradient, x)])
    assert x.numpy()[0] == pytest.approx(-0.1, rel=1e-4)


def steps_traced_and_then_compiled(optimizer):
    x = keras.Variable([0.0, 1.0])
    optimizer.build([x])
    step = tf.function(lambda g: optimizer.apply([g], [x]))
    step(tf.constant([4.0, 1.0]))
    tf.function(lambda g: step(g), jit_compile=True)(tf.constant([0.5, -2.0]))
    step(tf.constant([0.5, 1.0]))
    return x.numpy()


@pytest.mark.parametrize("amsgrad", [False, True])
def test_a_traced_step_can_be_called_under_xla(amsgrad):
    ours, stock = (
        steps_traced_and_then_compiled(module.AdamW(0.1, 0.5, 0.5, 0.5, amsgrad=amsgrad))
        for module in (fused, keras.optimizers)
    )
    assert ours == pytest.approx(stock, abs=1e-5)


def compiled(policy, optimizer):
    layers = [keras.layers.Dense(n, kernel_initializer="ones", dtype=policy) for n in (3, 1)]
    model = keras.Sequential([keras.Input([4]), *layers])
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer, 8.0, dynamic_growth_steps=2)
    model.compile(optimizer, "mse")
    return model


def by_copy(giver, taker, folder):
    optimizer = fused.AdamW.from_config(giver.optimizer.get_config())
    optimizer.build(taker.trainable_variables)
    optimizer.set_weights([variable.numpy() for variable in giver.optimizer.variables])
    taker.set_weights(giver.get_weights())
    taker.compile(optimizer, "mse")


def by_weights_file(giver, taker, folder):
    giver.save_weights(folder / "saved.weights.h5")
    taker.optimizer.build(taker.trainable_variables)
    taker.load_weights(folder / "saved.weights.h5")


def by_checkpoint(giver, taker, folder):
    taker.optimizer.build(taker.trainable_variables)
    path = tf.train.Checkpoint(giver).write(str(folder / "saved"))
    tf.train.Checkpoint(taker).read(path).expect_partial()


def by_checkpoint_before_the_slots_exist(giver, taker, folder):
    path = tf.train.Checkpoint(giver).write(str(folder / "saved"))
    tf.train.Checkpoint(taker).read(path).expect_partial()
    taker.optimizer.build(taker.trainable_variables)


def moving_state(model):
    values = (np.asarray(v.numpy(), "float32") for v in model.optimizer.variables)
    return np.concatenate([x.ravel() for x in values if x.any()])


@pytest.mark.parametrize(
    "switch", [by_copy, by_weights_file, by_checkpoint, by_checkpoint_before_the_slots_exist]
)
@pytest.mark.parametrize("policy", ["mixed_float16", "bfloat16", "float8_from_float32"])
def test_switching_from_stock_keeps_all_state(policy, switch, tmp_path):
    giver, taker = (compiled(policy, m.AdamW(0.01, beta_2=0.5)) for m in (keras.optimizers, fused))
    for _ in range(3):
        giver.train_on_batch(X, Y)
    switch(giver, taker, tmp_path)
    assert moving_state(taker) == pytest.approx(moving_state(giver))
    taker.train_on_batch(X, Y)
    taker.save(tmp_path / "model.keras")
    assert int(keras.models.load_model(tmp_path / "model.keras").optimizer.iterations) == 4
