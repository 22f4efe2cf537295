"""`--device`, on stand-ins: PyTorch's lazy device and TensorFlow's second CPU."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import torch

import optconform
from optconform import TargetError
from optconform.adapters.base import parts_of_device
from optconform.adapters.pytorch import devices
from optconform.port.fitting import precision_for
from optconform.port.port import Hardware
from optconform.reference.bound import Bounded
from tests import commands
from tests.ports import arrays
from tests.ports.catalogue import new_port
from tests.ports.devices import KernelWithoutBiasCorrection
from tests.ports.lawful import Squash
from tests.ports.torch_frame import Torch

PLAIN = "dense_updates float32 loop"


def test_each_frameworks_spelling_names_the_same_device():
    names = ["cuda", "CUDA:0 ", "gpu", "GPU:0", "/device:GPU:0", "/gpu:0", torch.device("cuda", 0)]
    assert {parts_of_device(Hardware(name).device) for name in names} == {("gpu", 0)}


class Adam(Torch):
    def with_gradients(self, group):
        assert not group["params"][0].is_cpu, "needs CUDA tensors"
        return super().with_gradients(group)


class Silent(Squash):
    def gradient(self, p, h):
        if p.is_cpu:
            raise AssertionError
        return p.grad


class Early(Torch):
    def add_param_group(self, group):
        if group["params"][0].is_cpu:
            raise ValueError("Only MPS is supported")
        super().add_param_group(group)


def test_a_port_that_refuses_the_cpu_is_told_which_option_to_pass():
    with pytest.raises(pytest.fail.Exception, match="pass --device cuda"):
        optconform.parametrize_with_checks([Adam]).args[1][0].run()
    for cls, device in [(Adam, "cuda"), (Silent, "cuda"), (Early, "mps")]:
        with pytest.raises(TargetError, match=f"pass --device {device}"):
            optconform.check(cls)


@pytest.mark.parametrize("cls", [Adam, Early])
def test_it_is_identified_and_judged_on_the_device(cls):
    report = optconform.check(cls, device="lazy", select=PLAIN)
    assert "Verdict: conforms on lazy:0: 1 passed" in str(report)
    assert (report.verdict, report.to_dict()["ports"][0]["device"]) == ("conforms", "lazy:0")


@pytest.mark.parametrize("check", ["checkpoint_resume", "list_positions gradientless", "loss_scal"])
def test_what_a_device_lacks_is_no_fault_of_the_port(check):
    report = optconform.check(torch.optim.AdamW, "adamw", device="lazy", select=f"{check} loop")
    assert report.findings == []


@pytest.mark.slow
def test_a_script_shows_the_fault_on_the_device(tmp_path):
    script = tmp_path / "bug.py"
    cls = KernelWithoutBiasCorrection
    assert optconform.check(cls, "adam", select=PLAIN).conforms
    assert not optconform.check(cls, "adam", device="lazy", select=PLAIN, script=script).conforms
    assert 'with torch.device("lazy:0"):' in script.read_text()
    assert torch.empty(0).is_cpu
    start = [sys.executable, "-c", script.read_text()]
    result = subprocess.run(start, cwd=commands.ROOT, capture_output=True)
    assert b"AssertionError" in result.stderr


@pytest.mark.parametrize("device", ["cuda:99", "meta", "toaster"])
@pytest.mark.parametrize("cls", [torch.optim.SGD, keras.optimizers.SGD, arrays.Cubic])
def test_a_missing_device_is_an_error(cls, device):
    with pytest.raises(TargetError, match=f"device {device}|not on {device}"):
        optconform.check(cls, device=device)


def test_tensorflow_runs_each_mode_on_the_device(tmp_path):
    options = ["--rule=adam", "--device=CPU:1", "-n0", "-k", "stays or dense_updates and float32"]
    result = commands.run(["optconform", "check", "v1", *options], tmp_path)
    assert result.returncode == 0, result.text
    assert "Verdict: conforms on CPU:1: " in result.text


def test_a_run_says_that_it_left_an_accelerator_out(monkeypatch):
    monkeypatch.setattr(devices, "accelerator", lambda: "xpu")
    report = optconform.check(torch.optim.SGD, "sgd", select=PLAIN)
    assert "This machine's xpu was left out. To judge it, pass --device xpu." in str(report)


class SumsInAnyOrder(Squash):
    def direction(self, p, g, state, h):
        order = np.random.default_rng().permutation(g.numel())
        total = np.cumsum(g.cpu().abs().numpy().ravel()[order])[-1]
        return state["m"] / torch.tensor([total], device=p.device)


def test_unordered_sums_are_a_fault_only_on_the_cpu():
    for select in ("checkpoint_resume dense loop", "equal_seeds small loop"):
        assert optconform.check(SumsInAnyOrder, "none", device="lazy", select=select).conforms
    assert not optconform.check(SumsInAnyOrder, "none", select=select).conforms


def test_the_bound_of_a_product_allows_for_tf32_only_on_an_accelerator():
    a = np.random.RandomState(0).uniform(1, 2, (6, 6)).astype(np.float32)
    cut = (a.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32).astype(float)

    def covers(device):
        precision = precision_for(new_port(Torch.implementation(), hardware=Hardware(device)))(
            "float32"
        )
        factor = Bounded.exact(a.astype(float), precision)
        product = factor @ factor
        return (np.abs(cut @ cut - product.value) <= product.error).all()

    assert (covers("lazy"), covers("cpu")) == (True, False)
