"""PyTorch's optimizers. tox's torch environment runs this too, on the pinned version."""

import runpy
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch

from optconform import Implementation, reference
from optconform.adapters.base import Setup
from optconform.inputs import Inputs
from optconform.port.fitting import variants_for
from optconform.port.loading import load_ports
from optconform.port.selection import Selection
from optconform.results import Outcome
from optconform.trial import Path
from tests import commands
from tests.ports import catalogue
from tests.ports.catalogue import new_port
from tests.ports.torch_frame import Torch
from tests.verdicts import judged, outcomes, port_of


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
    trial = Inputs(port.settings, "float32", Path.DENSE, "").trial(steps=1)
    for tried in port.api.modes:
        with mock.patch.object(torch, kernel, wraps=getattr(torch, kernel)) as spy:
            port.record(trial, Setup(tried))
        assert spy.called == (tried.name == mode)


def test_commands_work_without_tensorflow(tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    for command in (
        ["identify"],
        ["check", "--rule=radam", "-n0", "-v", "-k", "updates or event_sequences"],
    ):
        arguments = ["optconform", command[0], "torch.optim:RAdam", *command[1:]]
        result = commands.run(arguments, tmp_path, PYTHONPATH=str(tmp_path))
        assert result.returncode == 0, result.text
        assert "epsilon_style=hat, threshold=5" in result.text


def test_a_wrong_port_gets_a_script(tmp_path):
    options = ["--rule=adam", "--script=bug.py", "-n0", "-k", "dense_updates"]
    (tmp_path / "port.py").write_text(
        "import torch\n"
        "class Climbs(torch.optim.Adam):\n"
        "    def __init__(self, params, lr, betas, eps):\n"
        "        super().__init__(params, lr, betas, eps, maximize=True)\n"
    )
    result = commands.run(["optconform", "check", "port.py:Climbs", *options], tmp_path)
    assert (result.returncode, result.text.count("wrong sign")) == (1, 1), result.text
    shown = subprocess.run([sys.executable, "bug.py"], cwd=tmp_path, capture_output=True, text=True)
    assert shown.stderr.splitlines()[-1].startswith("AssertionError")


def test_a_port_may_release_its_gradients():
    class Releasing(torch.optim.Adam):
        def step(self):
            super().step()
            self.zero_grad(set_to_none=True)

    port = new_port(Implementation.from_class(Releasing, reference.Adam), "port")
    results = [result for _, result in catalogue.results(port, ["gradients_are_left_alone"])]
    assert {result.outcome for result in results} == {Outcome.PASSED, Outcome.SKIPPED}


def test_an_option_that_the_user_fixed_is_part_of_the_rule():
    (port,) = load_ports(
        ["torch.optim:Adam"], Selection("adam", ["weight_decay=0.1", "maximize=True"])
    )
    assert outcomes(port, "dense_updates", "each_hyperparameter") == {"passed"}
    assert variants_for(port).describe()["decay_style"] == "l2"


def test_fused_adamw_fails_on_layouts_for_as_long_as_its_bug_stands(capsys):
    runpy.run_path(commands.ROOT / "examples/reproducers/torch__fused_layout.py")
    has_bug = capsys.readouterr().out.startswith("reproduced")
    (port,) = load_ports(["torch.optim:AdamW"], Selection())
    report = judged(port, "layouts", "resume_in_another_layout")
    assert {case.mode for case in report.cases if case.problem} == ({"fused"} if has_bug else set())
    assert list(report.port.untried) == ["capturable", "differentiable"]


def test_fused_sgd_fails_in_16_bits_for_as_long_as_its_bug_stands(capsys):
    runpy.run_path(commands.ROOT / "examples/reproducers/torch__fused_sgd_16_bits.py")
    has_bug = capsys.readouterr().out.startswith("reproduced")
    (port,) = load_ports(["torch.optim:SGD"], Selection())
    failed = {
        (case.mode, case.dtype) for case in judged(port, "vector_blocks").cases if case.problem
    }
    assert failed == ({("fused", "float16"), ("fused", "bfloat16")} if has_bug else set())


def test_sgd_may_add_each_repeated_row_to_its_weight_by_itself():
    (port,) = load_ports(["torch.optim:SGD"], Selection(unsupported=["float16"]))
    assert outcomes(port, "repeated_indices", "many_repeated_indices") == {"passed"}


class Tagged(torch.Tensor):
    pass


class Wrapping(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments, keywords=None):
        inner = [x.inner if isinstance(x, cls) else x for x in arguments]
        result = function(*inner, **(keywords or {}))
        return cls(result) if function is torch.ops.aten.detach.default else result


@pytest.mark.parametrize("subclass", [lambda x: x.as_subclass(Tagged), Wrapping])
@pytest.mark.parametrize(("factor", "outcome"), [(1, "passed"), (1.37, "failed")])
def test_a_subclass_or_a_small_flag_in_the_state_is_no_8_bit_state(subclass, factor, outcome):
    class Port(Torch):
        def change(self, x, g, state, settings):
            state.update(note=subclass(x.detach().clone()), flag=torch.ones((), dtype=torch.uint8))
            return factor * super().change(x, g, state, settings)

    assert outcomes(port_of(Port), "large_weights") == {outcome}


def test_a_rules_own_option_can_be_switched_back_on_in_a_new_group():
    port = port_of(torch.optim.RMSprop, reference.RMSprop, arguments={"foreach": False})
    assert outcomes(port, "event_sequences") == {"passed"}
