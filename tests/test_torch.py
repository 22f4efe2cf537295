"""PyTorch's optimizers. tox's torch environment runs this; elsewhere it is skipped."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from optconform import Implementation, reference
from optconform.conformance.adapters.base import Setup
from optconform.conformance.analysis.inputs import Inputs
from optconform.conformance.analysis.results import Outcome
from optconform.conformance.analysis.trial import Path
from optconform.conformance.ports.port import Port
from optconform.conformance.ports.targets import Selection, load_ports
from tests import commands
from tests.ports import catalogue

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("rule", "cls", "options"),
    [
        (reference.Adam(), "Adam", {}),
        (reference.AMSGrad(), "Adam", {"amsgrad": True}),
        (reference.RAdam(epsilon_style="hat"), "RAdam", {}),
        (reference.AdamW(), "AdamW", {}),
    ],
)
def test_the_reference_agrees_with_torch_in_float64(rule, cls, options):
    parameter, x = torch.ones(5, dtype=torch.float64, requires_grad=True), np.ones(5)
    optimizer, state = getattr(torch.optim, cls)([parameter], **options), rule.init(x)
    for g in np.random.RandomState(0).normal(size=(40, 5)) * np.geomspace(1, 1e-8, 5):
        parameter.grad = torch.tensor(g)
        optimizer.step()
        x, state = rule.step(x, g, state)
    assert parameter.detach().numpy() == pytest.approx(x, abs=1e-13)


@pytest.mark.parametrize(
    ("mode", "kernel"), [("fused", "_fused_adam_"), ("foreach", "_foreach_lerp_")]
)
def test_a_mode_takes_the_path_that_it_names(mode, kernel):
    (port,) = load_ports(["torch.optim:Adam"], Selection("adam"))
    trial = Inputs(port.rule, "float32", Path.DENSE, "").trial(steps=1)
    for tried in port.api.modes:
        with mock.patch.object(torch, kernel, wraps=getattr(torch, kernel)) as spy:
            port.record(trial, Setup(tried))
        assert spy.called == (tried.name == mode)


def test_commands_work_without_tensorflow(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    for command in (["identify"], ["check", "--rule=radam"]):
        arguments = ["optconform", command[0], "torch.optim:RAdam", *command[1:]]
        result = commands.run(arguments, tmp_path, PYTHONPATH=str(tmp_path))
        assert result.returncode == 0, result.text
        assert "epsilon hat, threshold 5" in result.text


def test_a_wrong_port_gets_a_script(tmp_path):
    options = ["--rule=adam", "--arg=maximize=True", "--script=bug.py", "-k", "dense_updates"]
    result = commands.run(["optconform", "check", "torch.optim:Adam", *options], tmp_path)
    assert (result.returncode, result.text.count("wrong sign")) == (1, 1), result.text
    shown = subprocess.run([sys.executable, "bug.py"], cwd=tmp_path, capture_output=True, text=True)
    assert shown.stderr.splitlines()[-1].startswith("AssertionError")


def test_a_port_may_release_its_gradients():
    class Releasing(torch.optim.Adam):
        def step(self):
            super().step()
            self.zero_grad(set_to_none=True)

    port = Port(Implementation.from_class(Releasing, reference.Adam), "port")
    results = [result for _, result in catalogue.results(port, ["gradients_are_left_alone"])]
    assert {result.outcome for result in results} == {Outcome.PASSED, Outcome.SKIPPED}
