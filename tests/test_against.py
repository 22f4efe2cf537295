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
from tests.verdicts import named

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


def test_a_share_that_defaults_to_one_is_told_from_its_complement():
    def mixed(learning_rate=0.01, nu=1.0):
        def step(weights, gradients):
            updates = (nu * np.tanh(g) + (1 - nu) * np.sign(g) for g in gradients)
            return [x - learning_rate * update for x, update in zip(weights, updates)]

        return step

    def same(learning_rate=0.01, nu=1.0):
        return mixed(learning_rate, nu)

    def swapped(learning_rate=0.01, nu=1.0):
        return mixed(learning_rate, nu if nu == 1 else 1 - nu)

    assert optconform.check(same, against=mixed, select="each_hyperparameter")
    report = optconform.check(swapped, against=mixed, select="each_hyperparameter")
    assert report.verdict == "does not conform"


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


class OneLearningRate(torch.optim.SGD):
    """Like Prodigy, it refuses groups whose learning rates differ."""

    def __init__(self, params, lr=0.01):
        super().__init__(params, lr)

    def step(self):
        if len({group["lr"] for group in self.param_groups} - {0}) > 1:
            raise RuntimeError("all groups must have one learning rate")
        super().step()


@pytest.mark.parametrize("select", ["multipliers_on_a_schedule", "groups-events -float32-"])
def test_a_setting_by_group_may_be_refused_only_if_the_plain_one_refuses_it_too(select):
    alike, unlike = (
        named(optconform.check(OneLearningRate, against=plain, select=select), "failed")
        for plain in (OneLearningRate, torch.optim.SGD)
    )
    assert not alike
    assert unlike


class Scaled(torch.optim.Optimizer):
    """Its `squared` does nothing at its default learning rate."""

    def __init__(self, params, lr=1.0, a=1.0, b=1.0, squared=False):
        super().__init__(params, {"lr": lr, "a": a, "b": b, "squared": squared})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            lr, a, b = group["lr"] ** (1 + group["squared"]), group["a"], group["b"]
            for p in (x for x in group["params"] if x.grad is not None):
                p -= lr * a * torch.tanh(b * p.grad) / 64


@pytest.mark.parametrize("ignored", [[], ["squared"], ["a", "b"]])
def test_each_ignored_argument_is_a_finding_of_the_quick_plan(ignored):
    class Ignoring(Scaled):
        def step(self):
            usual = {"a": 1.0, "b": 1.0, "squared": False}
            for group in self.param_groups:
                group.update({name: usual[name] for name in ignored})
            super().step()

    def plain(params, lr=1.0, a=1.0, b=1.0, squared=False):
        return Scaled(params, lr, a, b, squared)

    report = optconform.check(Ignoring, against=plain, quick=True)
    blamed = [x.headline.split()[1].partition("_")[0] for x in report.findings]
    assert blamed == ignored, report


class DividesItsDecay(torch.optim.SGD):
    def __init__(self, params, lr=0.01, weight_decay=0.0, per_step=False):
        super().__init__(params, lr, weight_decay=weight_decay / lr if per_step else weight_decay)


def test_a_setting_that_a_group_holds_only_in_another_form_is_not_changed_there():
    select = "combinations per_step_True events"
    report = optconform.check(DividesItsDecay, against=DividesItsDecay, select=select)
    assert report.verdict == "conforms", report


class HalvesItsRate(torch.optim.SGD):
    def __init__(self, params, lr=0.01):
        super().__init__(params, lr / 2)


class IgnoresAChangedRate(HalvesItsRate):
    def step(self):
        self.param_groups[0]["lr"] = self.defaults["lr"]
        super().step()


@pytest.mark.parametrize("cls", [HalvesItsRate, IgnoresAChangedRate])
def test_a_constructor_may_rescale_the_learning_rate(cls):
    report = optconform.check(cls, against=HalvesItsRate, select="changing_rate dense loop")
    assert report.conforms == (cls is HalvesItsRate), report


class MomentumFromTheStart(torch.optim.SGD):
    def __init__(self, params, lr=0.01, momentum=0.0):
        super().__init__(params, lr, momentum)

    def step(self):
        if any(group["momentum"] and not self.defaults["momentum"] for group in self.param_groups):
            raise KeyError("momentum_buffer")
        super().step()


class NeverBothKinds(torch.optim.SGD):
    def step(self):
        for p in self.param_groups[0]["params"]:
            if self.state[p].setdefault("layout", p.grad.layout) != p.grad.layout:
                raise KeyError("accumulator")
        super().step()


@pytest.mark.parametrize(
    ("cls", "select"),
    [
        (MomentumFromTheStart, "event_pairs set_momentum"),
        (NeverBothKinds, "dense_and_sparse_together loop"),
    ],
)
def test_raising_is_a_hazard_if_the_plain_one_does_too_and_otherwise_a_fault(cls, select):
    for plain, level in [(cls, "hazard"), (torch.optim.SGD, "fault")]:
        report = optconform.check(cls, against=plain, select=select)
        assert [finding.level for finding in report.findings] == [level]


def test_a_dtype_that_is_refused_for_sparse_gradients_is_left_out_of_their_mixture():
    class DenseIn16Bits(torch.optim.SGD):
        def step(self):
            if any(
                p.grad.is_sparse and p.dtype == torch.half for p in self.param_groups[0]["params"]
            ):
                raise RuntimeError("no kernel")
            super().step()

    report = optconform.check(
        DenseIn16Bits, against=DenseIn16Bits, select="mixed_dtypes sparse loop"
    )
    assert report.verdict == "conforms", report


class _PlainDescent(torch.optim.Optimizer):
    def __init__(self, params, lr=0.25):
        super().__init__(params, {"lr": lr})

    def scale(self, group, p):
        return 1

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                p.sub_(group["lr"] * self.scale(group, p) * p.grad)


class _WithOwnBeta(_PlainDescent):
    """With `damped`, it rounds beta to the weights' dtype, and 0.999 is 1 in bfloat16."""

    def __init__(self, params, lr=0.25, damped=False, beta=0.999):
        torch.optim.Optimizer.__init__(self, params, {"lr": lr, "damped": damped, "beta": beta})

    def scale(self, group, p):
        return (1 - p.new_tensor(group["beta"])).sqrt() if group["damped"] else 1


class _StillInBfloat16(_WithOwnBeta):
    def scale(self, group, p):
        return 0 if group["damped"] and p.dtype is torch.bfloat16 else super().scale(group, p)


@pytest.mark.parametrize("options", [{"rule": "none"}, {"against": _PlainDescent}])
def test_a_switch_that_the_plain_one_lacks_is_judged_as_the_laws_alone_would(options):
    right, wrong = (
        optconform.check(x, select="combinations damped_True bfloat16", **options)
        for x in (_WithOwnBeta, _StillInBfloat16)
    )
    assert (len(named(right, "failed")), len(named(wrong, "failed"))) == (0, 1), (right, wrong)
