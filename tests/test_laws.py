"""An optimizer without a rule is compared with its own runs, however it wants to be called."""

import json
import subprocess
import sys

import jsonschema
import pytest
import torch

import optconform
from optconform.adapters.base import Setup
from optconform.adapters.capabilities import Capability
from optconform.port.fitting import inputs_for
from optconform.runner.oracles import ByOwnRun
from optconform.trial import Path
from tests.commands import ROOT
from tests.ports import lawless
from tests.ports.lawful import Evaluates, IteratesInBfloat16, NeedsAClosure, Squash
from tests.test_check_command import SCHEMA
from tests.verdicts import judged, outcomes, port_of

LAWLESS = str(ROOT / "tests" / "ports" / "lawless.py")
RESUME = "checkpoint_resume dense"


@pytest.mark.parametrize("law", ["checkpoint_resume", "resume_in_another_layout", "layouts"])
@pytest.mark.parametrize("cls", [torch.optim.Rprop, torch.optim.ASGD])
def test_a_stock_optimizer_keeps_a_law(cls, law):
    assert outcomes(port_of(cls, None), law) == {"passed"}


def test_a_step_is_still_compiled_after_many_checks_in_one_process():
    class WrongIfCompiled(torch.optim.Optimizer):
        def __init__(self, params, lr=0.01):
            super().__init__(params, {"lr": lr})

        @torch.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    p.sub_(group["lr"] * p.grad.tanh() * (1 + torch.compiler.is_compiling()))

    for _ in range(2):
        assert optconform.check(WrongIfCompiled, "none", select="compiled_step").findings


class ForgetsOnLoad(torch.optim.Rprop):
    def load_state_dict(self, saved):
        pass


class RoundsOnLoad(torch.optim.Rprop):
    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for state in self.state.values():
            state["step_size"].mul_(1 + 2**-20)


@pytest.mark.parametrize(
    ("cls", "headline"),
    [
        (ForgetsOnLoad, "load: the state starts again from nothing"),
        (RoundsOnLoad, "load: the steps depart from the unbroken run"),
    ],
)
def test_a_broken_law_reads_as_a_sentence(cls, headline):
    verdict = judged(port_of(cls, None), "checkpoint_resume")
    assert verdict.verdict.exit_code == 1
    assert verdict.findings[0].headline.endswith(headline)
    assert "and its twin" in verdict.findings[0].detail


def test_a_load_that_casts_only_single_numbers_is_a_hazard_however_deep_they_lie():
    class Nested(Squash):
        def direction(self, p, g, state, h):
            bounds = state.setdefault("inner", {}).setdefault("bounds", [torch.ones(1).double()])
            bounds[0] = bounds[0] * 1.1
            return super().direction(p, g, state, h) * (1 + bounds[0].item() * 1e6 % 1)

    assert outcomes(port_of(Nested, None), "checkpoint_resume") == {"hazard"}


def test_a_namesake_whose_arguments_fit_no_rule_is_held_to_the_laws():
    report = optconform.check(type("RMSprop", (Squash,), {}), select=RESUME)
    assert (report.verdict, "no argument looks like" in repr(report)) == ("not judged", True)


def test_a_step_that_rounding_can_switch_off_is_no_fault():
    assert not optconform.check(torch.optim.LBFGS, "none", seed=2, select="repeated_ind").findings


def test_a_law_that_could_not_have_failed_is_no_pass():
    class Still(torch.optim.Rprop):
        def step(self):
            pass

    with pytest.raises(optconform.TargetError, match="no weight moves"):
        optconform.check(Still, "none")


def test_keeping_the_laws_is_an_all_clear_only_where_no_formula_was_wanted():
    unasked, asked = (optconform.check(Squash, rule, select=RESUME) for rule in (None, "none"))
    assert (unasked.verdict, bool(unasked)) == ("not judged", False)
    assert "--rule none" in repr(unasked)
    assert (asked.verdict, bool(asked)) == ("consistent", True)
    for report in (unasked, asked):
        jsonschema.validate(json.loads(json.dumps(report.to_dict())), SCHEMA)


def test_a_broken_law_fails_the_command_with_no_option(run, tmp_path):
    target = f"{LAWLESS}:ChaoticAndForgetful"
    selection = ("-k", "checkpoint_resume and dense and loop", "-n0")
    result = run(
        "optconform", "check", target, *selection, "--script", "bug.py", PYTHONPATH=str(ROOT)
    )
    assert result.returncode == 1, result.text
    assert "load: the steps depart from the unbroken run" in result.text
    code = [x for x in (tmp_path / "bug.py").read_text().splitlines() if not x.startswith("#")]
    assert "import torch" in code
    assert not [line for line in code if "import optconform" in line or "from optconform" in line]
    shown = subprocess.run(
        [sys.executable, tmp_path / "bug.py"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        env={"PYTHONPATH": str(ROOT)},
    )
    assert "the two runs end" in shown.stderr


@pytest.mark.parametrize(
    "cls",
    [
        lawless.Climbs,
        lawless.DividesByARowsNorm,
        lawless.ShrinksFrozenWeights,
        lawless.MaximizesOnlyItsMomentum,
        lawless.EvaluatingResetsItsMomentum,
        lawless.MastersAreNotSaved,
        lawless.CoarseAndReadsMemoryInOrder,
        lawless.TakesTheLargestRate,
        lawless.ListsItsWeightsOnce,
    ],
)
def test_a_script_fails_on_the_fault_and_passes_once_that_is_fixed(cls, tmp_path, monkeypatch):
    file = tmp_path / "bug.py"
    assert not optconform.check(cls, "none", select=f"{cls.entry.check}[", script=file)
    with pytest.raises(AssertionError):
        exec(file.read_text(), {})
    monkeypatch.setattr(lawless, cls.__name__, cls.__base__)
    exec(file.read_text(), {})


def by_model(model):
    matrices = [p for p in model.parameters() if p.ndim > 1]
    others = [p for p in model.parameters() if p.ndim < 2]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": others}]
    return Squash([group for group in groups if group["params"]])


def by_name(named_parameters, lr=0.01):
    return Squash([p for name, p in named_parameters if name.endswith("weight")], lr)


class Wrapper(torch.optim.Optimizer):
    def __init__(self, optimizer):
        self.inner, self.defaults = optimizer, optimizer.defaults

    param_groups = property(lambda self: self.inner.param_groups)
    state = property(lambda self: self.inner.state)

    def step(self, closure=None):
        return self.inner.step(closure)

    def state_dict(self):
        return self.inner.state_dict()

    def load_state_dict(self, saved):
        self.inner.load_state_dict(saved)


def wrapped(params):
    return Wrapper(Squash(params))


class NeedsItsSteps(Squash):
    def __init__(self, params, total_steps, lr=0.01):
        super().__init__(params, lr / total_steps)


@pytest.mark.parametrize(
    "target", [by_model, by_name, wrapped, Evaluates, NeedsAClosure, IteratesInBfloat16]
)
def test_an_optimizer_runs_as_it_is_written(target):
    assert optconform.check(target, "none", select=RESUME).verdict == "consistent"


def test_what_cannot_run_is_told_what_to_pass():
    with pytest.raises(optconform.TargetError, match="requires total_steps; pass --arg"):
        optconform.check(NeedsItsSteps, "none")
    with pytest.raises(optconform.TargetError, match="check a function of `params`"):
        optconform.check(Wrapper, "none")
    assert optconform.check(NeedsItsSteps, "none", arguments={"total_steps": 4}, select=RESUME)


def test_an_argument_without_an_effect_is_listed_and_fails_nothing():
    class Idle(Squash):
        def __init__(self, params, lr=0.01, gain=0.5):
            super().__init__(params, lr)

    report = optconform.check(Idle, "none", select="arguments_have_an_effect")
    assert report
    assert "Arguments that changed no step in Idle: gain" in repr(report)


class UnsavedMasters(torch.optim.AdamW):
    """It steps float32 copies of the weights, and `state_dict` has only their moments."""

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        self.weights = list(params)
        masters = [p.detach().float().clone() for p in self.weights]
        super().__init__(masters, lr, betas, eps, weight_decay)

    @torch.no_grad()
    def step(self):
        for p, master in zip(self.weights, self.param_groups[0]["params"]):
            master.grad = None if p.grad is None else p.grad.float()
            master.copy_(torch.where(master.to(p.dtype) == p, master, p))
        super().step()
        for p, master in zip(self.weights, self.param_groups[0]["params"]):
            p.copy_(master)


def test_a_port_with_a_rule_is_held_to_the_exact_laws_too():
    report = optconform.check(UnsavedMasters, "adamw", select="resume_in_other_dtypes bfloat16")
    assert [finding.level for finding in report.findings] == ["fault"]


class Drift:
    def __init__(self, lr=0.01):
        self.lr, self.last = lr, None

    def step(self, weights, gradients):
        last, self.last = self.last or gradients, [g.copy() for g in gradients]
        return [x - self.lr * (g + h**3) for x, g, h in zip(weights, gradients, last)]

    def save(self):
        return self.last

    def load(self, state):
        self.last = state


def test_plain_arrays_are_held_to_the_laws():
    class Forgets(Drift):
        def load(self, state):
            pass

    assert optconform.check(Drift, "none").verdict == "consistent"
    assert len(optconform.check(Forgets, "none").findings) == 1


@pytest.mark.parametrize(
    "target", ["keras.optimizers:Ftrl", "tensorflow.compat.v1.train:ProximalAdagradOptimizer"]
)
def test_tensorflows_apis_are_held_to_the_laws(target):
    assert optconform.check(target, "none", select=RESUME).verdict == "consistent"


def test_a_compiled_step_can_also_be_loss_scaled():
    seen = set()

    class Watched(torch.optim.SGD):
        def step(self):
            seen.add(torch.compiler.is_compiling())
            super().step()

    port = port_of(Watched, None)
    trial, mode = inputs_for(port, "float32", Path.DENSE, "").trial(steps=4), port.api.usual_mode
    overflowing = trial.with_gradients(lambda t, _, g: g + float("inf") if t == 2 else g)
    both = port.record(
        overflowing, Setup(mode, through={Capability.COMPILE, Capability.LOSS_SCALE})
    )
    assert True in seen
    skipped = trial.with_gradients(lambda t, _, g: None if t == 2 else g)
    ByOwnRun(port, mode).assert_matches(both, lambda *_: port.record(skipped, Setup(mode)))
