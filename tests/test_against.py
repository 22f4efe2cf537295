"""A plain optimizer's steps stand in for a formula."""

import numpy as np
import pytest
import torch

import optconform
from optconform import reference
from tests.commands import ROOT
from tests.laws import in_arrays, in_keras, in_torch
from tests.laws.flaws import Flaw
from tests.ports import lawless
from tests.ports.lawful import Chaotic, Noisy, Squash

FAST, SLOW = (f"{ROOT}/examples/laws/squash.py:{name}" for name in ("Fast", "Slow"))

PLAIN = "dense_updates"


def test_each_of_four_faults_is_one_finding():
    report = optconform.check(FAST, against=SLOW, unsupported={"compiled_step": "takes long"})
    faults = [f"{x.headline} {x.cause}" for x in report.findings if x.level == "fault"]
    assert len(faults) == 4, faults
    for words in ["never moves vectors", "transposed", "group", "starts again from nothing"]:
        assert sum(words in fault for fault in faults) == 1, faults


def test_other_arithmetic_for_the_same_steps_conforms():
    class Reordered(Squash):
        def move(self, p, update, h):
            p.sub_((update + h["weight_decay"] * p) * h["lr"])

    for select in (PLAIN, "each_hyperparameter", "sizes_and_ranks"):
        assert optconform.check(Reordered, against=Squash, select=select).verdict == "conforms"


def squashed(learning_rate=0.01, beta=0.9):
    momenta = {}

    def step(weights, gradients):
        for i, g in enumerate(gradients):
            momenta[i] = beta * momenta.get(i, 0) + (1 - beta) * g
        return [x - learning_rate * np.tanh(momenta[i]) for i, x in enumerate(weights)]

    return step


def test_the_plain_port_may_be_of_another_framework():
    def forgets_sooner(learning_rate=0.01, beta=0.9):
        return squashed(learning_rate, beta * 0.999)

    assert optconform.check(SLOW, against=squashed, select="each_hyperparameter")
    assert not optconform.check(SLOW, against=forgets_sooner, select=PLAIN)


def test_a_law_that_the_plain_port_breaks_is_put_down_to_it():
    report = optconform.check(Squash, against=lawless.ReadsItsDefaults, select="setting_in_a_group")
    (finding,) = report.findings
    assert finding.level == "hazard"
    assert finding.headline.startswith("ReadsItsDefaults itself breaks a law")


@pytest.mark.parametrize("cls", [Chaotic, Noisy])
def test_noise_is_never_a_fault(cls):
    class Mirrored(cls):
        def direction(self, p, g, state, h):
            flipped = {name: x.flip(0) if torch.is_tensor(x) else x for name, x in state.items()}
            return super().direction(p, g.flip(0), flipped, h).flip(0)

    assert not optconform.check(Mirrored, against=cls, select=PLAIN).findings


def test_the_plain_port_is_not_held_to_a_maximize_that_it_lacks():
    assert optconform.check(Squash, against=Squash, select="keeps_the_laws maximize")
    report = optconform.check(Squash, against=squashed, select="keeps_the_laws")
    assert (report.verdict, report.findings) == ("conforms", [])


@pytest.mark.parametrize(
    ("framework", "value", "check"),
    [(in_torch, "bfloat16", "bfloat16"), (in_keras, "graph", "xla")],
)
def test_a_fault_is_not_left_to_a_plainer_case_that_does_not_exist(framework, value, check):
    options = {"against": framework.Momentum, "select": f"{check}[ dense"}
    assert optconform.check(framework.Momentum, **options).verdict == "conforms"
    uphill = framework.flawed(Flaw((value,), -1))
    assert {x.check for x in optconform.check(uphill, **options).findings} == {check}


def test_a_rule_and_a_plain_port_exclude_each_other():
    with pytest.raises(optconform.TargetError, match="one of the two"):
        optconform.check(Squash, "adam", against=Squash)


class InUnitsOfTheRate(torch.optim.Optimizer):
    """SGD that keeps each weight over the learning rate, as FTRL does."""

    def __init__(self, params, lr=0.01):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                z = self.state[p]["z"] = p / group["lr"] * 4 - p.grad * 4
                p.copy_(z * (group["lr"] / 4))


class ClipsItsWeights(InUnitsOfTheRate):
    def step(self):
        super().step()
        for p in self.param_groups[0]["params"]:
            p.data.clamp_(-1e4, 1e4)


def test_large_weights_are_a_hazard_in_float16_and_still_show_a_fault_in_float32():
    correct, wrong = (
        optconform.check(cls, against=torch.optim.SGD, select="large_weights")
        for cls in (InUnitsOfTheRate, ClipsItsWeights)
    )
    assert correct.conforms
    assert [(x.level, x.lead.dtype) for x in correct.findings] == [("hazard", "float16")]
    assert [x.lead.dtype for x in wrong.findings if x.level == "fault"] == ["float32"]


def test_a_cast_on_loading_is_a_hazard_though_the_plain_port_has_no_groups():
    plain = in_arrays.on_arrays(reference.NAdam, torch.optim.NAdam)
    report = optconform.check(torch.optim.NAdam, against=plain, select="groups-events -float64-")
    assert [x.headline for x in report.findings] == ["a load casts the state's single numbers"]
