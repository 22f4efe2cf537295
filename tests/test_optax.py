"""optax's optimizers. tox's optax environment runs this; elsewhere it is skipped."""

import numpy as np
import pytest

from optconform import reference
from optconform.conformance.ports.targets import Selection, load_ports
from tests import commands
from tests.verdicts import outcomes

jax = pytest.importorskip("jax")
optax = pytest.importorskip("optax")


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
def test_the_reference_agrees_with_optax_in_float64(rule, name, options):
    jax.config.update("jax_enable_x64", True)
    optimizer = getattr(optax, name)(0.001, **options)
    theirs = x = np.ones(5)
    their_state, state = optimizer.init(theirs), rule.init(x)
    for g in np.random.RandomState(0).normal(size=(40, 5)) * np.geomspace(1, 1e-8, 5):
        updates, their_state = optimizer.update(g, their_state, theirs)
        theirs = optax.apply_updates(theirs, updates)
        x, state = rule.step(x, g, state)
    assert np.asarray(theirs) == pytest.approx(x, abs=1e-12)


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
    assert "AMSGrad, epsilon paper, maximum debiased" in result.stdout


def test_an_option_that_is_on_by_default_is_part_of_what_is_identified():
    (port,) = load_ports(["optax:nadam"], Selection())
    assert (port.rule_name, port.rule.nesterov) == ("adam", True)


def test_a_narrow_first_moment_conforms():
    (port,) = load_ports(["optax:adam"], Selection("adam", ["mu_dtype=bfloat16"]))
    assert outcomes(port, "dense_updates", "default_settings", "long_run") == {"passed"}
