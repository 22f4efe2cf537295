"""The fused optimizers beside the stock ones, in recipes that combine features."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from optconform.adapters.tf import modes
from optconform.implementations.fused import keras as fused
from optconform.implementations.fused import v1 as fused_v1
from optconform.runner.plan import pairwise
from tests.commands import ROOT

v1 = tf.compat.v1
STRATEGIES = {
    None: tf.distribute.get_strategy,
    "mirrored": modes.strategy,
    "central": lambda: tf.distribute.experimental.CentralStorageStrategy(
        ["CPU:0", "CPU:1"], "CPU:0"
    ),
}
FEATURES = {
    "strategy": list(STRATEGIES),
    "clipping": [None, "clipnorm", "global_clipnorm", "clipvalue"],
    **dict.fromkeys(
        ["schedule", "scaling", "accumulation", "ema", "decay", "amsgrad"], (False, True)
    ),
    **dict.fromkeys(["sparse", "resume"], (False, True)),
}


def stock_takes(recipe):
    """Keras itself cannot branch around a step among replicas, or average a central weight."""
    branches = recipe.get("accumulation") or recipe.get("scaling")
    averages_centrally = recipe.get("strategy") == "central" and recipe.get("ema")
    return not (recipe.get("strategy") and branches) and not averages_centrally


def build(module, recipe):
    rate = keras.optimizers.schedules.CosineDecay(0.1, 9) if recipe.get("schedule") else 0.125
    optimizer = module.Adam(
        rate,
        beta_2=0.5,
        amsgrad=recipe.get("amsgrad", False),
        weight_decay=0.5 if recipe.get("decay") else None,
        use_ema=recipe.get("ema", False),
        gradient_accumulation_steps=2 if recipe.get("accumulation") else None,
        **({recipe["clipping"]: 0.3} if recipe.get("clipping") else {}),
    )
    return (
        keras.optimizers.LossScaleOptimizer(optimizer, 1.0) if recipe.get("scaling") else optimizer
    )


def started(module, recipe):
    strategy = STRATEGIES[recipe.get("strategy")]()
    with strategy.scope():
        weights = [keras.Variable(np.full((3, 2), i, "float32")) for i in (1, 2)]
        optimizer = build(module, recipe)
        optimizer.build(weights)

    def on_replica(g):
        # Each names a row of its own, because Keras does not sum repeated ones.
        row = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int32)
        first = tf.IndexedSlices(g[0, :1], tf.stack([2 * row]), tf.constant([3, 2]))
        optimizer.apply([first if recipe.get("sparse") else g[0], g[1]], weights)

    step = tf.function(lambda g: strategy.run(on_replica, (g,)))

    def train(steps):
        for t in steps:
            step(tf.constant(np.cos(np.arange(12) * 3 + t).reshape(2, 3, 2) / (t + 1), "float32"))
        return np.array([weight.numpy() for weight in weights])

    return weights, optimizer, train


def through_checkpoint(giver, taker, folder):
    path = tf.train.Checkpoint(x=giver[0], optimizer=giver[1]).write(str(folder / "saved"))
    tf.train.Checkpoint(x=taker[0], optimizer=taker[1]).read(path).expect_partial()


def through_own_variables(giver, taker, folder):
    store = {}
    giver[1].save_own_variables(store)
    taker[1].load_own_variables(store)
    for given, taken in zip(giver[0], taker[0]):
        taken.assign(given)


def named(recipe):
    return "-".join(on if isinstance(on, str) else name for name, on in recipe.items() if on)


@pytest.mark.parametrize("recipe", pairwise(FEATURES, stock_takes), ids=named)
def test_every_two_features_give_stock_adams_weights(recipe, tmp_path):
    stock, ours = started(keras.optimizers, recipe), started(fused, recipe)
    stock[2](range(3))
    through_checkpoint(stock, ours, tmp_path) if recipe["resume"] else ours[2](range(3))
    assert ours[2](range(3, 8)) == pytest.approx(stock[2](range(3, 8)), abs=1e-5)
    for weights, optimizer, _ in (stock, ours):
        optimizer.finalize_variable_values(weights)
    assert ours[2]([]) == pytest.approx(stock[2]([]), abs=1e-5)


@pytest.mark.parametrize("schedule", [False, True])
def test_saved_weights_move_between_stock_and_fused_amsgrad(schedule, tmp_path):
    recipe = {"amsgrad": True, "schedule": schedule}
    for modules in itertools.permutations([keras.optimizers, fused]):
        giver, taker = (started(module, recipe) for module in modules)
        giver[2](range(3))
        through_own_variables(giver, taker, tmp_path)
        assert taker[2](range(3, 6)) == pytest.approx(giver[2](range(3, 6)), abs=1e-5)


@pytest.mark.parametrize(
    "name", ["amsgrad_of_two.keras", "amsgrad_of_two.weights.h5", "amsgrad_of_two"]
)
def test_amsgrad_of_the_last_release_resumes_though_its_slots_have_moved(name):
    """Two weights of one shape, saved after three of these five steps."""

    def compiled():
        layers = [keras.layers.Dense(1, use_bias=False, kernel_initializer="ones") for _ in "ab"]
        model = keras.Sequential([keras.Input((1,)), *layers])
        model.layers[1].kernel.assign([[3.0]])
        model.compile(fused.Adam(0.25, beta_2=0.5, amsgrad=True), "mse")
        model.optimizer.build(model.weights)
        return model

    def trained(model, steps):
        for _ in range(steps):
            model.train_on_batch(np.ones((1, 1)), np.zeros(1))
        return np.ravel(model.get_weights()).tolist()

    model, path = compiled(), str(ROOT / "tests" / "stored" / name)
    if name.endswith(".keras"):
        model = keras.models.load_model(path)
    elif name.endswith(".h5"):
        model.load_weights(path)
    else:
        tf.train.Checkpoint(x=model.weights, optimizer=model.optimizer).read(path).assert_consumed()
    assert trained(model, 2) == trained(compiled(), 5)


@pytest.mark.parametrize(
    "options",
    [
        {"global_clipnorm": 0.1},
        {"clipvalue": 0.1},
        {"gradient_accumulation_steps": 2},
        {"weight_decay": 0.5},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_lazy_step_moves_only_its_rows(options):
    x, optimizer = (
        keras.Variable(np.ones((3, 2), "float32")),
        fused.Adam(0.1, sparse="lazy", **options),
    )
    optimizer.build([x])
    step = tf.function(
        lambda i: optimizer.apply([tf.IndexedSlices(tf.ones((2, 2)), i, tf.constant([3, 2]))], [x])
    )
    for row in (0, 0, 1, 1):
        first = x.numpy()[0]
        step(tf.constant([row, row]))
    assert x.numpy()[0].tolist() == first.tolist()
    assert x.numpy()[1, 0] < x.numpy()[2, 0] == 1


def test_adamw_is_kerass_and_keeps_its_exclusions_in_a_config():
    def trained(optimizer, by_name=False):
        weights = [keras.Variable(np.ones(2, "float32"), name=name) for name in ("kernel", "bias")]
        if by_name:
            optimizer.exclude_from_weight_decay(var_names=["bias"])
        for _ in range(3):
            optimizer.apply([tf.constant([0.0, 1.0])] * 2, weights)
        return np.ravel([weight.numpy() for weight in weights])

    expected, ours = trained(keras.optimizers.AdamW(0.5), True), fused.AdamW(0.5)
    assert trained(ours, True) == pytest.approx(expected, abs=2e-5)
    assert trained(fused.AdamW.from_config(ours.get_config())) == pytest.approx(expected, abs=2e-5)
    weights, optimizer = (
        [tf.Variable([1.0, 1.0], name=n) for n in ("kernel", "bias")],
        fused_v1.AdamW(0.5),
    )
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    for _ in range(3):
        optimizer.apply_gradients([(tf.constant([0.0, 1.0]), weight) for weight in weights])
    assert np.ravel(weights) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    ("cls", "hook"), [(fused.Adam, "update_step"), (fused_v1.Adam, "_apply_dense")]
)
def test_a_hook_that_would_never_be_called_is_refused(cls, hook):
    mixin = type("Mixin", (), {hook: lambda *_: None})
    with pytest.raises(TypeError, match=f"overrides {hook}"):
        type("Extended", (mixin, cls), {})()


def test_minimize_names_its_op():
    with tf.Graph().as_default():
        x = v1.Variable(1.0)
        assert fused_v1.Adam().minimize(x * x, name="train").name == "train"


@pytest.mark.parametrize("has_stepped", [False, True])
def test_a_checkpoint_of_stock_v1_adam_carries_its_step_count_over(has_stepped, tmp_path):
    def start(cls, steps):
        x, optimizer = tf.Variable([1.0, 2.0]), cls(0.1)
        return (
            x,
            optimizer,
            lambda: [optimizer.minimize(lambda: x * x, var_list=[x]) for _ in range(steps)],
        )

    stock, ours = start(v1.train.AdamOptimizer, 7), start(fused_v1.Adam, 7)
    stock[2]()
    if has_stepped:
        ours[2]()
    through_checkpoint(stock, ours, tmp_path)
    stock[2]()
    ours[2]()
    assert ours[0].numpy() == pytest.approx(stock[0].numpy(), abs=1e-5)


@pytest.mark.slow
def test_variables_on_two_parameter_servers(run, tmp_path):
    (tmp_path / "cluster.py").write_text(PARAMETER_SERVERS)
    result = run("cluster")
    assert "the same" in result.stdout, result.text


PARAMETER_SERVERS = """
import os, socket, keras, numpy as np, tensorflow as tf
from optconform.implementations.fused import keras as fused

def address():
    with socket.socket() as free:
        free.bind(("localhost", 0))
        return f"localhost:{free.getsockname()[1]}"

spec = tf.train.ClusterSpec({"worker": [address()], "ps": [address(), address()]})
jobs = [("worker", 0), ("ps", 0), ("ps", 1)]
servers = [tf.distribute.Server(spec, job, task, "grpc") for job, task in jobs]
resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(spec, rpc_layer="grpc")
strategy = tf.distribute.ParameterServerStrategy(resolver)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)

def trained(module):
    with strategy.scope():
        weights = [keras.Variable(np.ones(2, "float32")) for _ in range(2)]
        optimizer = module.AdamW(keras.optimizers.schedules.CosineDecay(0.1, 9))
        optimizer.build(weights)
    assert weights[0].value.device != weights[1].value.device
    step = tf.function(lambda: strategy.run(lambda: optimizer.apply([2 * x for x in weights])))
    for _ in range(3):
        coordinator.schedule(step)
        coordinator.join()
    return [x.numpy() for x in weights]

np.testing.assert_allclose(trained(fused), trained(keras.optimizers), atol=1e-5)
print("the same", flush=True)
os._exit(0)
"""
