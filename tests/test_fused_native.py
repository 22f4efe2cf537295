"""`native=True`: that the op runs, what it refuses, how it is built, and where it stands aside."""

import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

from optconform.adapters.tf import modes
from optconform.implementations.fused import _build, _native
from optconform.implementations.fused import keras as fused
from optconform.implementations.fused import v1 as fused_v1
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from tests.commands import assert_leaves_nothing_behind, environment, needs_compiler
from tests.ports import catalogue
from tests.test_fused_surprises import steps_traced_and_then_compiled

pytestmark = needs_compiler
v1 = tf.compat.v1
OP = "ResourceApplyOnePass"
each_rule = pytest.mark.parametrize("name", fused.__all__)


def op_types(optimizer, variables, gradients=None, **options):
    pairs = list(zip(gradients or map(tf.ones_like, variables), variables))
    step = tf.function(lambda: [optimizer.apply_gradients(pairs), 0][1], **options)
    return [op.type for op in step.get_concrete_function().graph.get_operations()]


@each_rule
def test_the_op_really_runs_and_nothing_else_writes(name):
    with tf.Graph().as_default(), v1.Session() as session:
        weights = [v1.Variable([1.0, 2.0], use_resource=True, dtype=d) for d in ("half", "double")]
        optimizer = getattr(fused_v1, name)(0.1, native=True)
        update = optimizer.apply_gradients([(tf.ones_like(x), x) for x in weights])
        session.run(v1.global_variables_initializer())
        trace = v1.RunMetadata()
        session.run(update, options=v1.RunOptions(trace_level=3), run_metadata=trace)
        labels = [n.timeline_label for d in trace.step_stats.dev_stats for n in d.node_stats]
        ran = [label.partition(" = ")[2].partition("(")[0] for label in labels]
        assert [op for op in ran if "Apply" in op or op == "AssignVariableOp"] == [OP]
        assert np.all(np.array(session.run(weights)) < [1, 2])


@each_rule
def test_keras_uses_one_op_whatever_the_multipliers_and_exclusions(name):
    weights = [keras.Variable(np.ones(2, "float32"), name=f"w{i}") for i in range(3)]
    optimizer = getattr(fused, name)(weight_decay=0.1, lr_multiplier={"w1": 2}, native=True)
    optimizer.exclude_from_weight_decay(var_names=["w2"])
    optimizer.build(weights)
    assert [op for op in op_types(optimizer, weights) if "Apply" in op] == [OP]


@pytest.mark.parametrize("rule", fused.__all__)
def test_each_loop_passes_the_checks_of_arithmetic_and_borders(rule):
    """tox gives all of fused-native the whole suite."""
    port = load_ports(["fused-native"], Selection(rule.lower()))[-1]
    results = catalogue.results(port, ["each_hyperparameter", "vector_blocks", "multipliers"])
    assert {result.outcome.value for _, result in results} == {"passed"}


def test_xla_lazy_rows_ref_variables_and_other_devices_keep_their_paths():
    rows = tf.IndexedSlices(tf.ones((1, 2)), tf.constant([0]), tf.constant([2, 2]))

    def uses_op(gradient, sparse="dense", **options):
        optimizer = fused_v1.Adam(sparse=sparse, native=True)
        return OP in op_types(optimizer, [tf.Variable(tf.ones((2, 2)))], [gradient], **options)

    assert uses_op(rows)
    assert not uses_op(rows, "lazy")
    assert not uses_op(tf.ones((2, 2)), jit_compile=True)
    with tf.Graph().as_default():
        assert not _native.serves(v1.Variable(1.0, use_resource=False))
        for device, served in {"/CPU:1": True, "/GPU:0": False, "/job:ps/CPU:0": False}.items():
            with tf.device(device):
                assert _native.serves(v1.Variable(1.0, use_resource=True)) is served


def test_replicas_each_run_the_op():
    strategy = modes.strategy()
    with strategy.scope():
        x, optimizer = keras.Variable(np.ones(2, "float32")), fused.Adam(0.25, native=True)
        optimizer.build([x])
    step = tf.function(lambda: strategy.run(lambda: optimizer.apply([tf.ones(2)], [x]) and None))
    step()
    assert [op.type for op in step.get_concrete_function().graph.get_operations()].count(OP) == 2
    assert np.ravel(strategy.experimental_local_results(x.value)) == pytest.approx(0.75, abs=1e-5)


def test_a_gradient_that_does_not_fit_is_refused_before_any_write():
    weights, optimizer = [tf.Variable([1.0, 2.0]) for _ in "ab"], fused_v1.Adam(native=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"but its gradient is float\[3\]"):
        optimizer.apply_gradients(zip([tf.ones(2), tf.ones(3)], weights))
    assert np.ravel(weights).tolist() == [1, 2, 1, 2]
    assert not any(np.any(state) for state in optimizer.variables())


def test_an_uninitialised_slot_is_refused_before_any_write():
    with tf.Graph().as_default(), v1.Session() as session:
        weights = [v1.Variable(1.0, use_resource=True, name=name) for name in "ab"]
        optimizer = fused_v1.Adam(native=True)
        update = optimizer.apply_gradients([(1.0, x) for x in weights])
        left_out = optimizer.get_slot(weights[1], "v")
        session.run([x.initializer for x in v1.global_variables() if x is not left_out])
        with pytest.raises(tf.errors.FailedPreconditionError, match="b/Adam_1 is uninitialized"):
            session.run(update)
        assert session.run(weights) == [1, 1]


def test_an_earlier_read_keeps_its_values_even_as_the_gradient():
    x, optimizer = tf.Variable([1.0, 2.0]), fused_v1.PowerSign(0.5, base=1, native=True)
    before = x.read_value()
    optimizer.apply_gradients([(before, x)])
    assert (before.numpy().tolist(), x.numpy().tolist()) == ([1, 2], [0.5, 1])


def test_a_variable_that_is_listed_twice_takes_two_steps():
    x, optimizer = tf.Variable(tf.zeros(300_000)), fused_v1.PowerSign(1.0, base=1, native=True)
    optimizer.apply_gradients([(tf.ones_like(x), x)] * 2)
    assert np.unique(x).tolist() == [-2]


def test_threads_that_list_variables_in_opposite_orders_lose_no_step():
    weights = [tf.Variable(tf.zeros(100_000)) for _ in range(4)]
    optimizer = fused_v1.PowerSign(1.0, base=1, use_locking=True, native=True)
    pairs = [(tf.ones_like(x), x) for x in weights]
    optimizer.apply_gradients(pairs)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(optimizer.apply_gradients, [pairs, pairs[::-1]] * 50))
    assert np.unique(weights).tolist() == [-101]


def compiled(native):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)])
    model.compile(fused.AMSGrad(0.1, native=native), "mse", run_eagerly=True)
    model.optimizer.build(model.weights)
    return model


def trained(model, steps):
    for _ in range(steps):
        model.train_on_batch(np.ones((1, 2)), np.zeros((1, 3)))
    return np.concatenate([np.ravel(x) for x in model.get_weights()])


@pytest.mark.parametrize("native", [False, True])
def test_saved_state_moves_to_the_other_setting(native, tmp_path):
    giver, takers = compiled(native), [compiled(not native) for _ in "ab"]
    trained(giver, 3)
    giver.save(tmp_path / "model.keras")
    takers[0].load_weights(tmp_path / "model.keras")
    path = tf.train.Checkpoint(giver).write(str(tmp_path / "saved"))
    tf.train.Checkpoint(takers[1]).read(path).expect_partial()
    takers.append(keras.models.load_model(tmp_path / "model.keras"))
    assert takers[2].optimizer.native is native
    takers[2].optimizer.native = not native
    expected = trained(giver, 2)
    for taker in takers:
        assert trained(taker, 2) == pytest.approx(expected, abs=1e-6)


@pytest.fixture
def new_machine(tmp_path, monkeypatch):
    """Call it to go on with an empty cache and this compiler."""

    def start(compiler):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("CXX", compiler)
        monkeypatch.setattr(_build, "library", _build.library.__wrapped__)

    return start


def test_a_model_opens_on_a_machine_without_a_compiler(new_machine, tmp_path):
    model = compiled(True)
    trained(model, 3)
    model.save(tmp_path / "model.keras")
    expected = trained(model, 2)
    new_machine("no-such-compiler")
    with pytest.warns(UserWarning, match="loaded with native=False"):
        loaded = keras.models.load_model(tmp_path / "model.keras")
    assert trained(loaded, 2) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("obstacle", ["cache", "hook"])
def test_a_config_opens_whatever_keeps_the_op_away(obstacle, new_machine, monkeypatch):
    config = fused.Adam(native=True).get_config()
    if obstacle == "cache":
        new_machine("c++")
        monkeypatch.setattr(Path, "exists", mock.Mock(side_effect=PermissionError("denied")))
    else:
        monkeypatch.setitem(sys.modules, _native.__name__, None)
    with pytest.warns(UserWarning, match=f"native=False, because .* a {obstacle}"):
        assert not fused.Adam.from_config(config).native


def test_a_library_that_was_cut_off_is_built_again(new_machine, tmp_path):
    whole = _build.built()
    (tmp_path / "compiler").write_text(f'while [ "$1" != -o ]; do shift; done; cp {whole} "$2"')
    new_machine(f"sh {tmp_path / 'compiler'}")
    path = _build.built()
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2])
    assert _build.built().read_bytes() == content


def test_the_compiler_ends_with_the_process_that_started_it(tmp_path):
    (tmp_path / "compiler").write_text("sleep 600 & echo $! > hanging.pid; wait")
    program = "from optconform.implementations.fused.v1 import Adam; Adam(native=True)"
    variables = environment(XDG_CACHE_HOME=str(tmp_path), CXX="sh compiler")
    process = subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=variables)
    assert_leaves_nothing_behind(process, signal.SIGTERM, tmp_path)


def test_the_setting_reaches_through_the_wrapper_for_loss_scaling():
    wrapper = keras.optimizers.LossScaleOptimizer(fused.Adam())
    wrapper.native = True
    assert (wrapper.native, wrapper.inner_optimizer.native) == (True, True)


@each_rule
def test_gradients_that_overflow_end_as_on_the_default_path(name):
    def trained(native):
        x, optimizer = keras.Variable([1.0]), getattr(fused, name)(0.1, native=native)
        for g in (1e30, 1e30, 1.0):
            optimizer.apply([tf.constant([g])], [x])
        return x.numpy()

    assert trained(True) == pytest.approx(trained(False), rel=1e-5, nan_ok=True)


def test_a_traced_native_step_can_be_called_under_xla():
    ours, stock = map(
        steps_traced_and_then_compiled, [fused.Adam(0.1, native=True), keras.optimizers.Adam(0.1)]
    )
    assert ours == pytest.approx(stock, abs=1e-5)


@pytest.mark.parametrize("module", [fused, fused_v1])
@pytest.mark.parametrize(
    ("compiler", "message"),
    [("no-such-compiler", "was not found: install g"), ("false", "and this failed: false -O3")],
)
def test_without_a_working_compiler_it_says_what_is_needed(new_machine, module, compiler, message):
    new_machine(compiler)
    with pytest.raises(RuntimeError, match=rf"native=True needs a C\+\+17 compiler.*{message}"):
        module.Adam(native=True)
    assert module.Adam()


def test_an_old_tensorflow_is_told_what_is_needed(new_machine, monkeypatch):
    new_machine("c++")
    monkeypatch.setattr(tf, "__version__", "2.10.1")
    with pytest.raises(RuntimeError, match=r"2\.15 or later on Linux, and this is 2\.10\.1"):
        fused_v1.Adam(native=True)


def test_an_unwritable_cache_is_named(new_machine, tmp_path):
    new_machine("c++")
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(RuntimeError, match="set XDG_CACHE_HOME"):
        fused_v1.Adam(native=True)


def test_another_source_or_tensorflow_gets_another_file(monkeypatch, tmp_path):
    fingerprints = {_build._fingerprint()}
    monkeypatch.setattr(tf.version, "GIT_VERSION", "another")
    fingerprints.add(_build._fingerprint())
    (tmp_path / "edited.cc").write_bytes(_build.SOURCE.read_bytes() + b"\n")
    monkeypatch.setattr(_build, "SOURCE", tmp_path / "edited.cc")
    assert len({*fingerprints, _build._fingerprint()}) == 3


@pytest.mark.slow
def test_two_processes_at_once_build_once_and_both_train(tmp_path):
    # It writes the real library, but slowly, so that a process that does not wait would see half.
    library = shlex.quote(str(_build.built()))
    (tmp_path / "compiler").write_text(
        'while [ "$1" != -o ]; do shift; done\n'
        f'head -c 1000 {library} > "$2"; sleep 3; cp {library} "$2"'
    )
    program = (
        "import tensorflow as tf; from optconform.implementations.fused.v1 import PowerSign;"
        "x = tf.Variable(3.0); PowerSign(1, 1, native=True).apply_gradients([(1.0, x)]);"
        "print(float(x))"
    )
    variables = environment(XDG_CACHE_HOME=str(tmp_path), CXX="sh compiler")

    def train(_):
        command = [sys.executable, "-c", program]
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(train, range(2)))
    assert [result.stdout for result in results] == ["2.0\n"] * 2, results
    assert sum(result.stderr.count("compiling the native op") for result in results) == 1
