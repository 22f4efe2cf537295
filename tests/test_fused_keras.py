"""Training with the fused optimizers in Keras 3. The suite itself checks their arithmetic."""

import json
import math

import keras
import numpy as np
import pytest
import tensorflow as tf

from optconform import reference
from optconform.adapters.tf import modes
from optconform.implementations.fused import keras as fused
from optconform.implementations.fused import sign_decay

RANDOM = np.random.RandomState(0)
TOKENS = RANDOM.randint(6, size=(16, 3))
TARGETS = RANDOM.normal(size=(16, 1)).astype("float32")
each_rule = pytest.mark.parametrize("name", fused.__all__)


def model_with(optimizer, **options):
    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Embedding(8, 4, name="table"),
        keras.layers.Flatten(),
        keras.layers.Dense(1),
    ]
    model = keras.Sequential([keras.Input((3,), dtype="int32"), *layers], name="model")
    model.compile(optimizer, "mse", **{"jit_compile": False, **options})
    return model


def train(model, epochs=8, **options):
    """One step an epoch."""
    model.fit(TOKENS, TARGETS, batch_size=16, epochs=epochs, shuffle=False, verbose=0, **options)
    return flat(model.get_weights())


def flat(arrays):
    return np.concatenate([np.ravel(array) for array in arrays])


def trained_by(rule, steps=8):
    model = model_with("sgd")
    states = [rule.init(x) for x in model.get_weights()]
    for _ in range(steps):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(TOKENS) - TARGETS) ** 2)
        for i, gradient in enumerate(tape.gradient(loss, model.weights)):
            weight, dense = model.weights[i], tf.convert_to_tensor(gradient).numpy()
            x, states[i] = rule.for_variable(weight.path).step(weight.numpy(), dense, states[i])
            weight.assign(x)
    return flat(model.get_weights())


def rule_named(name, **settings):
    own = {} if name == "PowerSign" else {"epsilon": 1e-7, "epsilon_style": "hat"}
    own.update({"weight_decay": 0.004} if name == "AdamW" else {})
    return getattr(reference, name)(**own, **settings)


def close_to(expected):
    return pytest.approx(expected, abs=2e-5)


@each_rule
@pytest.mark.parametrize("jit_compile", [False, True])
def test_fit_ends_where_the_reference_does(name, jit_compile):
    model = model_with(getattr(fused, name)(0.05), jit_compile=jit_compile)
    assert train(model) == close_to(trained_by(rule_named(name, learning_rate=0.05)))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_lazy_rows_train_too(jit_compile):
    model = model_with(fused.RAdam(0.05, sparse="lazy"), jit_compile=jit_compile)
    assert train(model) == close_to(trained_by(rule_named("RAdam", learning_rate=0.05)))


@pytest.mark.parametrize("name", ["Adam", "RAdam"])
@pytest.mark.slow
def test_fit_under_a_mirrored_strategy(name):
    with modes.strategy().scope():
        model = model_with(getattr(fused, name)(0.05))
    assert train(model) == close_to(trained_by(rule_named(name, learning_rate=0.05)))


@pytest.mark.parametrize(
    "options",
    [
        {"clipnorm": 0.1},
        {"global_clipnorm": 0.1},
        {"clipvalue": 0.01},
        {"weight_decay": 0.5},
        {"gradient_accumulation_steps": 3},
        {"use_ema": True, "ema_momentum": 0.5},
        {"amsgrad": True, "beta_2": 0.5},
        {"learning_rate": keras.optimizers.schedules.CosineDecay(0.1, 6)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_base_class_options_work_as_in_keras(options):
    def weights_after(cls):
        x = keras.Variable(np.ones(4, "float32"))
        optimizer = cls(**{"learning_rate": 0.1, **options})
        optimizer.build([x])
        step = tf.function(lambda g: optimizer.apply([g], [x]))
        for t in range(9):
            step(tf.constant(np.cos(np.arange(4) + t) / (t + 1), "float32"))
        optimizer.finalize_variable_values([x])
        return x.numpy()

    assert weights_after(fused.Adam) == close_to(weights_after(keras.optimizers.Adam))


def test_an_assigned_hyperparameter_takes_effect_and_is_checked():
    optimizer = fused.Adam(0.05)
    optimizer.beta_1 = 0.5
    expected = trained_by(rule_named("Adam", learning_rate=0.05, beta1=0.5))
    assert train(model_with(optimizer)) == close_to(expected)
    with pytest.raises(ValueError, match="beta_1"):
        optimizer.beta_1 = 1.0


def test_a_plateau_lowers_the_rate():
    plateau = keras.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=0, min_delta=1e9)
    halving = rule_named("Adam", learning_rate=lambda step: 0.05 / 2 ** max(step - 1, 0))
    assert train(model_with(fused.Adam(0.05)), callbacks=[plateau]) == close_to(trained_by(halving))


def test_mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = model_with(fused.RAdam(0.05))
    finally:
        keras.mixed_precision.set_global_policy("float32")
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    expected = trained_by(rule_named("RAdam", learning_rate=0.05))
    assert train(model) == pytest.approx(expected, abs=2e-3)


def test_multipliers_apply_by_path_and_an_unused_one_warns():
    multipliers = {"model/table": 0.0, "model/tabel": 2.0}
    model = model_with(fused.Adam(0.05, lr_multiplier=multipliers))
    with pytest.warns(UserWarning, match="'model/tabel' matches no variable"):
        weights = train(model)
    assert weights == close_to(
        trained_by(rule_named("Adam", learning_rate=0.05, lr_multiplier=multipliers))
    )
    assert np.array_equal(weights[:32], model_with("sgd").get_weights()[0].ravel())


@each_rule
def test_a_saved_model_resumes_exactly(name, tmp_path):
    own = {"sign_decay": sign_decay.Cosine(6)} if name == "PowerSign" else {"beta_2": 0.9}
    multipliers = {"model/table": 0.5, "model": 2.0}
    model = model_with(getattr(fused, name)(0.03, sparse="lazy", lr_multiplier=multipliers, **own))
    train(model, 4)
    model.save(tmp_path / "model.keras")
    assert np.array_equal(
        train(keras.models.load_model(tmp_path / "model.keras"), 4), train(model, 4)
    )


@keras.saving.register_keras_serializable("tests")
class Renamed(keras.Model):
    """Its layers get new automatic names each time it is made."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.first, self.second = keras.layers.Dense(2), keras.layers.Dense(1)

    def call(self, x):
        return self.second(self.first(x))


def test_multipliers_stay_with_their_variables_when_loading_renames_them(tmp_path):
    model = Renamed()
    model(TOKENS)
    model.compile(fused.Adam(0.03, lr_multiplier={model.first.kernel.path: 0.25}), "mse")
    train(model, 2)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert loaded.first.kernel.path != model.first.kernel.path
    assert np.array_equal(train(loaded, 2), train(model, 2))


def test_saved_multipliers_do_not_bind_another_model():
    used = fused.Adam(lr_multiplier={"frozen": 0})
    used.build(
        [keras.Variable(np.ones(2, "float32"), name="free"), keras.Variable(1.0, name="frozen")]
    )
    x = keras.Variable(1.0, name="frozen")
    keras.optimizers.deserialize(keras.optimizers.serialize(used)).apply([tf.ones(())], [x])
    assert x.numpy() == 1


def test_a_config_survives_json_with_sorted_keys():
    optimizer = fused.PowerSign(sign_decay=sign_decay.Restart(9, 2), lr_multiplier={"b": 2, "a": 3})
    text = json.dumps(keras.optimizers.serialize(optimizer), sort_keys=True)
    assert keras.optimizers.deserialize(json.loads(text)).get_config() == optimizer.get_config()


def test_a_bad_index_is_refused_before_weight_decay():
    x = keras.Variable(np.ones((2, 1), "float32"), name="table")
    optimizer = fused.Adam(weight_decay=0.5)
    optimizer.build([x])
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside the 2 rows of table"):
        tf.function(lambda i: optimizer.apply([tf.IndexedSlices(tf.ones((1, 1)), i)], [x]))(
            tf.constant([2])
        )
    assert x.numpy().tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("cls", "argument", "value"),
    [
        (fused.Adam, "learning_rate", -0.1),
        (fused.Adam, "learning_rate", "fast"),
        (fused.RAdam, "beta_1", 1.0),
        (fused.AMSGrad, "beta_2", math.nan),
        (fused.Adamirror, "epsilon", -1e-8),
        (fused.Adam, "sparse", "eager"),
        (fused.Adam, "lr_multiplier", {"a": math.inf}),
        (fused.PowerSign, "base", 0),
        (fused.PowerSign, "sign_decay", 0.5),
        (sign_decay.Linear, "decay_steps", 0),
    ],
)
def test_a_bad_hyperparameter_is_named(cls, argument, value):
    with pytest.raises(ValueError, match=argument):
        cls(**{argument: value})
