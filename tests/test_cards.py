"""What real accelerators do, simulated on a CPU."""

import dataclasses
import json
import os
import re
import shutil

import jax
import optax
import pytest
import tensorflow as tf
import torch

import optconform
from optconform import processes, reference
from optconform.adapters import calls
from optconform.adapters.pytorch import adapter, devices
from optconform.adapters.tf import modes
from tests.commands import ARRAYS, ONE_CASE, ROOT
from tests.ports import cards
from tests.verdicts import cases_in, named

CARDS = f"{ROOT}/tests/ports/cards.py"
PLAIN = "dense_updates float32 loop"


@pytest.fixture(autouse=True)
def _new_card():
    yield
    calls.DEVICE_ERRORS.clear()
    torch.lazy.is_broken = False


def test_the_card_is_current_in_each_step():
    assert optconform.check(cards.Adam, device="lazy", select=PLAIN).verdict == "conforms"


def test_an_illegal_access_is_the_ports_fault_and_spoils_no_other_verdict():
    report = optconform.check(
        cards.OverrunsInFloat64, "adam", device="lazy", select="dense_updates loop"
    )
    assert [x["outcome"] for x in cases_in(report)] == ["passed", "failed", "skipped"]
    (finding,) = report.findings
    assert (finding.level, finding.headline) == ("fault", "`step` left the device unusable")
    assert "illegal memory access" in finding.detail


@pytest.mark.slow
def test_a_worker_with_a_broken_card_is_replaced(run, tmp_path):
    targets = [f"{CARDS}:{name}" for name in ("OverrunsAtOnce", "OverrunsInFloat64", "Adam")]
    options = "--rule=adam", "--device=lazy", "-n1", "--json=r.json", "-k", "dense_updates and loop"
    result = run("optconform", "check", *targets, *options, PYTHONPATH=str(ROOT))
    report = json.loads((tmp_path / "r.json").read_text())
    outcomes = [[x["outcome"] for x in port["cases"]] for port in report["ports"]]
    assert outcomes == [["passed", "failed", "passed"], ["passed"] * 3], result.text
    assert "illegal memory access" in report["ports"][0]["findings"][0]["detail"]
    assert [(x["name"], x["result"]) for x in report["left_out"]] == [("OverrunsAtOnce", "fault")]
    assert (result.returncode, report["selection"]["finished"]) == (1, True)


def no_context():
    error = torch.AcceleratorError("CUDA error: out of memory")
    error.error_code = 2
    return error


@pytest.mark.parametrize(
    ("error", "outcome", "is_inconclusive"),
    [
        (torch.OutOfMemoryError("tried to allocate 2 MiB"), "skipped", True),
        (no_context(), "skipped", True),
        (torch.AcceleratorError("CUDA error: unknown error"), "error", False),
        (TypeError("no float64 here"), "skipped", False),
    ],
)
def test_an_error_of_the_card_is_no_missing_feature(monkeypatch, error, outcome, is_inconclusive):
    tensor = adapter.TorchAdapter._tensor

    def fails_in_float64(self, values, dtype):
        if dtype == torch.float64:
            raise error
        return tensor(self, values, dtype)

    monkeypatch.setattr(adapter.TorchAdapter, "_tensor", fails_in_float64)
    report = optconform.check(
        cards.Adam, "adam", device="lazy", select="dense_updates float64 loop"
    )
    assert [(x["outcome"], x["inconclusive"]) for x in cases_in(report)] == [
        (outcome, is_inconclusive)
    ]


@pytest.mark.parametrize(
    ("status", "verdict"), [("RESOURCE_EXHAUSTED", "not judged"), ("INTERNAL", "does not conform")]
)
def test_a_full_card_in_jax(status, verdict):
    def sgd(learning_rate=0.1):
        def update(steps, state, params=None):
            if params[0].dtype == "float16":
                raise jax.errors.JaxRuntimeError(f"{status}: while allocating")
            return steps, state

        return optax.chain(
            optax.sgd(learning_rate), optax.GradientTransformation(lambda _: (), update)
        )

    assert optconform.check(sgd, "sgd", select="dense_updates float16").verdict == verdict


def test_a_learning_rate_is_also_given_on_the_device():
    class HalvesARateOnTheCard(cards.Adam):
        def step(self, closure=None):
            (group,) = self.param_groups
            rate = group["lr"]
            group["lr"] = float(rate) * (1 if getattr(rate, "is_cpu", True) else self.factor)
            super().step()
            group["lr"] = rate

    for HalvesARateOnTheCard.factor, verdict in [(1, "conforms"), (0.5, "does not conform")]:
        options = {"device": "lazy", "select": "rate_as_tensor dense-float32"}
        assert optconform.check(HalvesARateOnTheCard, "adam", **options).verdict == verdict


@dataclasses.dataclass(frozen=True)
class Whitening(reference.Rule):
    elementwise, rank = False, 2

    def update(self, x, g, t):
        return (x - self.learning_rate * (g @ g.T) @ g,)


def whitening(digits):
    class Whitens(torch.optim.Optimizer):
        def __init__(self, params, lr=0.01):
            super().__init__(params, {"lr": lr})

        @torch.no_grad()
        def step(self):
            for p in self.param_groups[0]["params"]:
                g = p.grad.cpu()
                if not p.is_cpu:
                    g = (g.view(torch.int32) & -(1 << 24 - digits)).view(torch.float32)
                p -= (self.param_groups[0]["lr"] * (g @ g.T) @ g).to(p.device)

    return Whitens


@pytest.mark.parametrize(("digits", "verdict"), [(11, "conforms"), (3, "does not conform")])
def test_on_gpu_allows_for_tf32(monkeypatch, digits, verdict):
    real = devices.named
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "named", lambda name: real("lazy" if name == "gpu" else name))
    report = optconform.check(whitening(digits), Whitening, select="on_gpu dense-float32-loop")
    assert report.verdict == verdict


@pytest.fixture
def _second_cpu_as_gpu(monkeypatch):
    real = modes.device_names

    def names(device, place=None):
        return ["/device:CPU:1"] if str(device) == "gpu" else real(device, place)

    monkeypatch.setattr(modes, "device_names", names)
    monkeypatch.setattr(modes, "named", lambda name: "/device:CPU:1")


@pytest.mark.usefixtures("_second_cpu_as_gpu")
@pytest.mark.parametrize(("name", "level"), [("Momentum", "hazard"), ("GradientDescent", "fault")])
def test_an_op_without_a_gpu_kernel_is_a_hazard_there_too(name, level):
    """Only the first has no such kernel, so the same error of the second is a fault."""

    class Optimizer(getattr(tf.compat.v1.train, f"{name}Optimizer")):
        def _resource_apply_sparse_duplicate_indices(self, grad, var, indices):
            if var.device.endswith("CPU:1"):
                raise tf.errors.NotFoundError(None, None, "No registered kernel")
            return super()._resource_apply_sparse_duplicate_indices(grad, var, indices)

    report = optconform.check(Optimizer, "sgd", select="on_gpu float32-eager")
    assert [(x.level, x.lead.axes[0]) for x in report.findings] == [(level, "sparse")]
    assert len(named(report, "passed")) == 1


def test_soft_placement_is_off_on_a_chosen_device():
    seen = set()

    class Optimizer(tf.compat.v1.train.GradientDescentOptimizer):
        def _resource_apply_dense(self, grad, var):
            seen.add(tf.config.get_soft_device_placement())
            return super()._resource_apply_dense(grad, var)

    assert optconform.check(
        Optimizer, "sgd", device="cpu:1", select="checkpoint_resume dense eager"
    )
    assert (seen, tf.config.get_soft_device_placement()) == ({False}, True)


def test_stock_adamw_with_capturable_is_not_finite_at_a_learning_rate_of_zero(monkeypatch):
    """The manual says that this command exits with 1 on a GPU."""
    module = torch.optim.Adam.__init__.__globals__
    monkeypatch.setitem(module, "_get_capturable_supported_devices", lambda **_: ["cpu"])
    options = {"select": "multipliers[ dense-float32-loop"}
    assert optconform.check(torch.optim.AdamW, "adamw", **options)
    report = optconform.check(torch.optim.AdamW, "adamw", arguments={"capturable": True}, **options)
    assert "moved nan" in report.findings[0].detail


def test_a_fused_kernel_that_raises_on_other_strides_fails_only_after_a_load():
    class AsOnCuda(torch.optim.AdamW):
        def step(self, closure=None):
            for p in self.param_groups[0]["params"] if self.defaults["fused"] else ():
                others = [p.grad, *(x for x in self.state.get(p, {}).values() if x.ndim)]
                if p.grad is not None and any(x.stride() != p.stride() for x in others):
                    raise RuntimeError("must have same dtype, device, and layout")
            return super().step(closure)

    report = optconform.check(AsOnCuda, "adamw", select="layout float32-fused")
    faults = [x for x in report.findings if x.level == "fault"]
    assert {name.partition("[")[0] for x in faults for name in x.cases} == {
        "resume_in_another_layout"
    }


@pytest.mark.parametrize(
    ("memory", "card", "workers"), [(6, None, 3), (6, "2500\n80000", 2), (1, None, 1)]
)
def test_workers_fit_into_the_memory(monkeypatch, tmp_path, memory, card, workers):
    (tmp_path / "memory.max").write_text(f"{memory << 30}\n")
    if card:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{card}'")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setattr(processes, "_CONTAINER_MEMORY", tmp_path / "memory.max")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert processes.most_workers() == workers


@pytest.mark.parametrize("count", ["auto", "0"])
def test_auto_is_capped_and_no_port_is_imported_before_the_gpu_is_spared(run, tmp_path, count):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 1500")
    (tmp_path / "nvidia-smi").chmod(0o755)
    (tmp_path / "port.py").write_text(
        "import os, runpy\n"
        "assert os.environ['TF_FORCE_GPU_ALLOW_GROWTH'] == 'true'\n"
        "assert os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'] == 'false'\n"
        f"Adam = runpy.run_path({ARRAYS!r})['Adam']"
    )
    suite = "pytest", "--pyargs", "optconform.conformance", "--impl=port.py:Adam", *ONE_CASE
    variables = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    result = run(*suite, "-n", count, **variables)
    assert result.returncode == 0, result.text
    assert re.findall(r"created: (\d+)/", result.text) == (["1"] if count == "auto" else [])


@pytest.mark.parametrize(
    ("package", "version", "ranks", "message"),
    [
        (torch, "2.0.1+cu118", None, "optconform needs torch 2.1 or later, and this is 2.0.1"),
        (torch, "2.6.0", 2, "--ranks needs torch 2.7 or later"),
        (torch, "2.7.0a0+git", 2, None),
        (optax, "0.1.9", None, "needs optax 0.2.2 or later"),
        (jax, "0.4.23", None, "needs jax 0.4.26 or later"),
    ],
)
def test_an_old_framework_is_refused(monkeypatch, package, version, ranks, message):
    monkeypatch.setattr(package, "__version__", version)
    optimizer = torch.optim.SGD if package is torch else optax.sgd
    if not message:
        assert optconform.cases(optimizer, "sgd", ranks=ranks)[0].run() is None
        return
    with pytest.raises(optconform.TargetError, match=message):
        optconform.check(optimizer, ranks=ranks)


@pytest.mark.slow
def test_the_command_for_a_gpu_records_only_what_ran(run, tmp_path):
    for name in ("benchmarks", "docs", "examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    record, page = tmp_path / "benchmarks/accelerator.json", tmp_path / "docs/devices.md"
    record.write_text('{"gpu": {}, "stand-in": {}}')
    assert run("benchmarks.accelerator", "capturable", CUDA_VISIBLE_DEVICES="").returncode == 2
    assert run("benchmarks.accelerator", "ranks", "--stand-ins").returncode == 0
    assert [list(x) for x in json.loads(record.read_text()).values()] == [[], ["ranks"]]
    assert re.search(r"-k shards` \| not run \| CPU, torch \S+: \d+ passed", page.read_text())
