"""A port without a rule is held to its own plain run."""

import json

import jsonschema
import pytest
import torch

import optconform
from optconform import Implementation
from optconform.adapters.base import Setup
from optconform.adapters.capabilities import Capability
from optconform.analysis.oracles import ByTwin
from optconform.analysis.trial import Path
from optconform.ports.probing import inputs_for
from tests.test_check_command import SCHEMA
from tests.verdicts import judged, outcomes, port_of

LAWS = ("checkpoint_resume", "resume_in_another_layout", "layouts")


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("cls", [torch.optim.Rprop, torch.optim.ASGD])
def test_a_right_optimizer_keeps_each_law(cls, law):
    assert outcomes(port_of(cls, None), law) == {"passed"}


class ForgetsOnLoad(torch.optim.Rprop):
    def load_state_dict(self, saved):
        pass


class RoundsOnLoad(torch.optim.Rprop):
    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for state in self.state.values():
            state["step_size"].mul_(1 + 2**-20)


class ReadsMemoryInOrder(torch.optim.Rprop):
    def step(self):
        for p in self.param_groups[0]["params"]:
            if p.grad is not None:
                p.grad = p.grad.as_strided(p.shape, torch.empty(p.shape).stride()).clone()
        super().step()


@pytest.mark.parametrize(
    ("cls", "law", "headline"),
    [
        (ForgetsOnLoad, "checkpoint_resume", "load: the state starts again from nothing"),
        (RoundsOnLoad, "checkpoint_resume", "load: the steps depart from the unbroken run"),
        (ReadsMemoryInOrder, "layouts", "with transposed: a step goes wrong"),
    ],
)
def test_a_broken_law_is_a_fault(cls, law, headline):
    verdict = judged(port_of(cls, None), law)
    assert verdict.verdict.exit_code == 1
    assert verdict.findings[0].headline.endswith(headline)
    assert "and its twin" in verdict.findings[0].detail


def test_a_law_that_could_not_have_failed_is_no_pass():
    class Still(torch.optim.Rprop):
        def step(self):
            pass

    assert outcomes(port_of(Still, None), "checkpoint_resume", "resume_in_another_layout") == set()


def test_a_report_needs_no_rule_and_is_then_no_all_clear():
    report = optconform.check(Implementation.from_class(torch.optim.Rprop, None))
    (port,) = report.to_dict()["ports"]
    assert (report.verdict, port["name"], port["rule"]) == ("not judged", "Rprop", None)
    assert {case["check"] for case in port["cases"] if case["outcome"] == "passed"} == set(LAWS)
    assert not report.findings
    jsonschema.validate(json.loads(json.dumps(report.to_dict())), SCHEMA)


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
    ByTwin(lambda _: port.record(skipped, Setup(mode))).require(both)
