"""optax's optimizers. tox's optax environment runs these too, without TensorFlow."""

import functools
import math
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import optconform
from optconform import reference
from optconform.adapters.jax_optax import runtime
from optconform.port.fitting import variants_for
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from tests import commands
from tests.verdicts import outcomes


@pytest.mark.parametrize(
    ("rule", "name", "options"),
    [
        (reference.Adam(), "adam", {}),
        (reference.AMSGrad(maximum="debiased"), "amsgrad", {}),
        (reference.RAdam(), "radam", {}),
        (reference.Adamirror(first_step="repeat"), "optimistic_adam_v2", {"nesterov": False}),
        (reference.AdamW(), "adamw", {"weight_decay": 0.01}),
    ],
)
@jax.enable_x64(True)
def test_the_reference_agrees_with_optax_in_float64(rule, name, options):
    optimizer = getattr(optax, name)(0.001, **options)
    theirs = x = np.ones(5)
    their_state, state = optimizer.init(theirs), rule.init(x)
    for g in np.random.RandomState(0).normal(size=(40, 5)) * np.geomspace(1, 1e-8, 5):
        updates, their_state = optimizer.update(g, their_state, theirs)
        theirs = optax.apply_updates(theirs, updates)
        x, state = rule.step(x, g, state)
    assert np.asarray(theirs) == pytest.approx(x, abs=1e-12)


@pytest.mark.slow
def test_nesterov_momentum_is_named_without_tensorflow(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    arguments = [
        "optconform",
        "check",
        "optax:optimistic_adam_v2",
        "--rule=adamirror",
        "--script=bug.py",
    ]
    result = commands.run([*arguments, "-k", "dense_updates"], tmp_path, PYTHONPATH=str(tmp_path))
    assert (result.returncode, result.text.count("Nesterov")) == (1, 1), result.text
    assert commands.run(["bug"], tmp_path).stderr.splitlines()[-1].startswith("AssertionError")


def test_identify_finds_that_its_amsgrad_is_not_tensorflows(tmp_path):
    result = commands.run(["optconform", "identify", "optax:amsgrad"], tmp_path)
    assert result.returncode == 0, result.text
    assert "AMSGrad, epsilon_style=paper, maximum=debiased" in result.stdout


def test_an_option_that_is_on_by_default_is_part_of_what_is_identified():
    (port,) = load_ports(["optax:adamaxw"], Selection())
    assert (port.rule_name, variants_for(port).fit("dense").variants["decay_style"]) == (
        "adamax",
        "scaled",
    )


@pytest.mark.exhaustive
def test_each_function_that_has_a_rule_is_identified():
    rules = {port.name for port in load_ports(["optax:*"], Selection())}
    names = "sgd rmsprop adagrad adadelta adamax nadam lion adabelief lamb adafactor yogi adan"
    assert {f"{name}/{name}" for name in names.split()} <= rules
    assert "sign_sgd" in rules


def test_a_narrow_first_moment_conforms():
    (port,) = load_ports(["optax:adam"], Selection("adam", ["mu_dtype=bfloat16"]))
    assert outcomes(port, "dense_updates", "default_settings", "long_run") == {"passed"}


@pytest.mark.slow
def test_its_adamw_differs_from_another_only_in_the_default_decay():
    def adamw(learning_rate=0.001, b1=0.9, b2=0.999, eps=1e-8, weight_decay=0.01):
        return optax.adamw(learning_rate, b1, b2, eps, weight_decay=weight_decay)

    found = optconform.compare(optax.adamw, adamw)
    assert [(each.name, each.a, each.b) for each in found.defaults] == [
        ("weight_decay", 1e-4, 1e-2)
    ]
    # Both have one name, so each is called by its module too.
    assert found.match == f"{__name__}.adamw(learning_rate=0.001, weight_decay=0.0001)"


def matrices_only(params):
    return jax.tree.map(lambda x: x.ndim > 1, params)


@pytest.mark.parametrize(
    ("factory", "arguments", "named"),
    [
        (optax.rmsprop, {"bias_correction": True}, "bias_correction=True"),
        (optax.adamw, {"mask": matrices_only}, "mask=…"),
    ],
)
@pytest.mark.slow
def test_a_setting_that_the_rule_lacks_is_named(factory, arguments, named):
    report = optconform.check(factory, arguments=arguments, select="downhill")
    assert report.verdict == "not judged"
    assert f"because {named} changes its steps" in repr(report)


def test_a_transformation_need_not_take_a_schedule():
    report = optconform.check(lambda learning_rate: optax.scale(-learning_rate))
    assert report.conforms
    assert any(reason.startswith("not offered: TypeError") for reason in report.skipped)


@pytest.mark.slow
def test_a_count_may_be_a_float():
    def sgd(learning_rate):
        def update(gradients, count, params):
            rate = learning_rate(count) if callable(learning_rate) else learning_rate
            return jax.tree.map(lambda g: -rate * g, gradients), count + 1

        return optax.GradientTransformation(lambda params: jax.numpy.zeros(()), update)

    report = optconform.check(sgd)
    assert report.conforms
    assert not any(reason.startswith("not offered: TypeError") for reason in report.skipped)


@pytest.mark.slow
def test_the_callers_debugging_does_not_reach_the_port():
    with jax.debug_nans(True), jax.numpy_dtype_promotion("strict"):
        assert optconform.check(optax.adam, select="float16").conforms


@pytest.mark.parametrize(
    ("a", "b", "kind"),
    [
        (
            functools.partial(optax.adamw, weight_decay=0.01, mask=matrices_only),
            functools.partial(optax.adamw, weight_decay=0.01),
            "vector",
        ),
        (optax.adafactor, functools.partial(optax.adafactor, factored=False), "large matrix"),
    ],
)
@pytest.mark.slow
def test_compare_sees_a_difference_on_one_kind_of_weight(a, b, kind):
    def hiding(factory):
        return lambda learning_rate=0.01: factory(learning_rate)

    found = optconform.compare(hiding(a), hiding(b))
    assert [each.kind for each in found.weights if each.equal_settings > 1e-4] == [kind]


@pytest.mark.slow
def test_a_line_search_gets_its_loss():
    assert optconform.check(optax.lbfgs, "none", select="downhill")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory mappings")
@pytest.mark.parametrize("limit", ["_MOST_MAPPINGS", "_MOST_GROWTH"])
def test_steps_that_each_compile_a_loop_do_not_use_up_the_memory(monkeypatch, limit):
    def looping(learning_rate=0.01):
        def halved(gradients, params):
            return jax.lax.fori_loop(0, 1, lambda _, gs: [g / 2 for g in gs], gradients)

        return optax.chain(optax.stateless(halved), optax.sgd(learning_rate))

    def more_mappings():
        jax.clear_caches()
        before = Path("/proc/self/maps").read_text().count("\n")
        assert optconform.check(looping, "none", select="fast_paths")
        return Path("/proc/self/maps").read_text().count("\n") - before

    if_kept = more_mappings()
    monkeypatch.setattr(runtime, limit, -math.inf)
    assert more_mappings() < if_kept / 2


def test_a_link_of_a_chain_may_go_uphill_unless_its_user_names_it():
    targets = "optax:scale_by_rprop*", "optax:scale_by_rprop"
    reports = [optconform.check(target, "none", select="downhill") for target in targets]
    assert [report.findings[0].level for report in reports] == ["hazard", "fault"]


@pytest.mark.slow
def test_adafactor_takes_the_same_steps_on_a_mesh():
    report = optconform.check(optax.adafactor, "adafactor", ranks=2, select="sharded_")
    assert report.verdict == "conforms"
    assert list(report.skipped) == ["JAX cannot: shard an array unevenly"]


def test_norms_that_are_taken_on_each_device_are_rejected():
    def normalised(learning_rate=0.1):
        def unit(g):
            return g / jax.numpy.linalg.norm(g.ravel())

        def on_each_device(g, like):
            if not isinstance(like, jax.sharding.NamedSharding):
                return unit(g)
            return jax.shard_map(unit, mesh=like.mesh, in_specs=like.spec, out_specs=like.spec)(g)

        def init(params):
            places[:] = [x.sharding for x in params]

        def update(gradients, state, params):
            return [-learning_rate * x for x in map(on_each_device, gradients, places)], state

        places = []
        return optax.GradientTransformation(init, update)

    (finding,) = optconform.check(normalised, "none", ranks=2, select="sharded_steps rows").findings
    assert "of its own shard" in finding.cause


def test_an_init_that_cannot_be_traced_still_gets_many_shapes():
    def adam(learning_rate=0.001, b1=0.9, b2=0.999, eps=1e-8):
        stock = optax.adam(learning_rate, b1, b2, eps)
        return stock._replace(init=lambda weights: stock.init(jax.tree.map(np.array, weights)))

    assert optconform.check(adam, "adam", select="sizes_and_ranks").conforms
