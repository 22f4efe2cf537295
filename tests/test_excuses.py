"""No failure is excused, a verdict needs evidence, and one cause is one finding."""

import keras
import numpy as np
import pytest
import torch

import optconform
from optconform.errors import Failure, Inconclusive, NotOffered
from optconform.explain import Explainer
from optconform.results import Outcome, outcome_of
from tests.ports.lawful import Squash
from tests.ports.torch_frame import Torch
from tests.verdicts import cases_in, checks_in, named

RESUME = "checkpoint_resume dense"


def faults(report):
    return [finding for finding in report.findings if finding.level == "fault"]


@pytest.mark.parametrize(
    ("ending", "outcome", "if_known"),
    [
        (None, Outcome.PASSED, Outcome.FAILED),
        (NotOffered("x"), Outcome.SKIPPED, Outcome.SKIPPED),
        (Inconclusive("x"), Outcome.SKIPPED, Outcome.SKIPPED),
        (Failure("x"), Outcome.FAILED, Outcome.KNOWN_FAILURE),
        (Failure("x").labelled("x", "a remedy"), Outcome.HAZARD, Outcome.KNOWN_FAILURE),
        (KeyError("x"), Outcome.ERROR, Outcome.ERROR),
    ],
)
def test_the_ending_alone_decides_the_outcome(ending, outcome, if_known):
    assert (outcome_of(ending), outcome_of(ending, is_known_failure=True)) == (outcome, if_known)


def raising_at(step, error):
    class Raises(Squash):
        def direction(self, p, g, state, h):
            if state["t"] == step:
                raise error
            return super().direction(p, g, state, h)

    return Raises


@pytest.mark.parametrize(
    "error", [AssertionError(), IndexError("3"), NotImplementedError("only on cuda, not the cpu")]
)
def test_an_error_is_a_fault_on_a_later_step_and_no_verdict_on_the_first(error):
    assert optconform.check(raising_at(100, error), "none", select=RESUME).conforms
    (fault,) = faults(optconform.check(raising_at(10, error), "none", select=RESUME))
    assert f"`step` raised {type(error).__name__}" in fault.headline
    with pytest.raises(optconform.TargetError, match="cannot be run: its first step raises"):
        optconform.check(raising_at(1, error), "none", select=RESUME)


def test_only_the_constructor_may_refuse_a_second_group():
    class Crashes(Squash):
        def step(self, closure=None):
            (_,) = self.param_groups
            super().step(closure)

    class Refuses(Squash):
        def add_param_group(self, group):
            assert not self.param_groups, "one group only"
            super().add_param_group(group)

    assert optconform.check(Squash, "none", select="rate_zero").conforms
    assert len(faults(optconform.check(Crashes, "none", select="rate_zero"))) == 1
    (reason,) = optconform.check(Refuses, "none", select="rate_zero").skipped
    assert reason == "not offered: groups (AssertionError: one group only)"


def test_a_fault_in_one_dtype_needs_no_plainer_case_to_fail():
    class Uphill(Squash):
        def move(self, p, update, h):
            super().move(p, -update if p.dtype == torch.bfloat16 else update, h)

    assert optconform.check(Squash, against=Squash, select="bfloat16[").conforms
    (fault,) = faults(optconform.check(Uphill, against=Squash, select="bfloat16["))
    assert fault.check == "bfloat16"


def test_a_fast_path_that_mixes_up_elements_is_not_taken_for_random():
    class Rolls(Squash):
        def move(self, p, update, h):
            super().move(p, update.roll(1) if h["foreach"] else update, h)

    assert optconform.check(Squash, "none", select="fast_paths").conforms
    assert checks_in(*faults(optconform.check(Rolls, "none", select="fast_paths"))) == [
        "dense_updates",
        "each_hyperparameter",
    ]


def test_a_busy_twin_shrinks_no_weight():
    class Busy(Squash):
        def step(self, closure=None):
            for _ in range(3000):
                abs(1)
            super().step(closure)

    class DropsItsTail(Squash):
        def move(self, p, update, h):
            update.view(-1)[60_000:] = 0
            super().move(p, update, h)

    select = "large_variables dense loop"
    assert optconform.check(Squash, against=Busy, select=select).conforms
    assert faults(optconform.check(DropsItsTail, against=Busy, select=select))


def test_a_full_device_is_no_fault_and_earns_no_verdict():
    full = raising_at(5, torch.OutOfMemoryError("tried to allocate 2 MiB"))
    report = optconform.check(full, "none", select="dense-float32-loop")
    assert (report.verdict, faults(report)) == ("not judged", [])
    assert named(report, "passed")
    assert "is needed for a verdict" in report.to_dict()["ports"][0]["missing_evidence"]
    count = sum(case["inconclusive"] for case in cases_in(report))
    assert f"skipped, {count} of them inconclusive" in str(report).splitlines()[-1]


def test_a_twin_that_judged_no_case_earns_no_verdict():
    class Brief(Squash):
        def direction(self, p, g, state, h):
            assert state["t"] < 2
            return super().direction(p, g, state, h)

    assert optconform.check(Squash, against=Squash, select="dense_updates").conforms
    report = optconform.check(Squash, against=Brief, select="dense_updates")
    assert (report.verdict, faults(report)) == ("not judged", [])
    assert "Brief cannot run this" in str(report)


def test_what_an_api_lacks_is_not_missing_evidence():
    report = optconform.check(keras.optimizers.SGD, "sgd", select="dense_updates float32")
    assert any("ref variables" in reason for reason in report.skipped)
    assert report.verdict == "conforms"


def test_an_explanation_that_goes_wrong_changes_no_outcome(monkeypatch):
    faulty = raising_at(10, IndexError())
    before = cases_in(optconform.check(faulty, "none", select=RESUME))
    monkeypatch.setattr(Explainer, "_explained", lambda *_: 1 / 0)
    report = optconform.check(faulty, "none", select=RESUME)
    assert (report.verdict, cases_in(report)) == ("does not conform", before)
    assert "could not be explained: ZeroDivisionError" in str(report)


@pytest.mark.slow
def test_a_layout_is_not_blamed_for_a_missing_gradient():
    class NeedsEveryGradient(Squash):
        def step(self, closure=None):
            if closure:
                return super().step(closure)
            for group in self.param_groups:
                _ = [p.grad.shape for p in group["params"]]
            return super().step()

    (fault,) = faults(optconform.check(NeedsEveryGradient, "none"))
    assert "layouts" in checks_in(fault)
    assert "transposed" not in fault.headline


@pytest.mark.parametrize(
    "quick",
    [pytest.param(True, marks=pytest.mark.slow), pytest.param(False, marks=pytest.mark.exhaustive)],
)
def test_an_argument_that_the_config_drops_is_one_finding(quick):
    class Forgetful(keras.optimizers.SGD):
        def get_config(self):
            return {name: x for name, x in super().get_config().items() if name != "momentum"}

    for rule in ("sgd", "none"):
        (fault,) = faults(optconform.check(Forgetful, rule, quick=quick))
        assert fault.check == "config_round_trip"


def test_a_wrong_option_is_one_finding_under_its_own_name():
    class DecaysTwice(Torch):
        def settings(self, group):
            return {**group, "weight_decay": group["weight_decay"] * 1.1 ** group["betas"][0]}

    assert optconform.check(Torch, "adam", select="weight_decay float32-loop").conforms
    (fault,) = faults(optconform.check(DecaysTwice, "adam", select="weight_decay float32-loop"))
    assert (fault.check, fault.headline) == ("each_option", "with weight_decay: a step goes wrong")
    assert {"event_sequences", "multipliers_with_decay"} <= set(checks_in(fault))


def test_a_load_that_widens_a_float32_scalar_is_a_hazard_beside_another():
    class SumsItsWeights(torch.optim.SGD):
        """Its float32 scalar costs float64 weights their accuracy, until a load widens it."""

        def __init__(self, params, lr=0.01):
            super().__init__(params, lr)

        @torch.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in (p for p in group["params"] if p.grad is not None):
                    total = self.state[p].setdefault("total", torch.zeros(1)).add_(0.1)
                    p.sub_(
                        group["lr"]
                        * p.grad
                        * (total / 3 * (3 / total)).sqrt()
                        * (total + 0.7 - 0.7)
                        / total
                    )

    report = optconform.check(SumsItsWeights, "sgd", select="resume_in_other_dtypes float64")
    assert [finding.level for finding in report.findings] == ["hazard"]


def test_a_setting_that_the_first_step_refuses_is_refused_in_an_added_group_too():
    class OneRate(Squash):
        def step(self, closure=None):
            if len({group["lr"] for group in self.param_groups}) > 1:
                raise RuntimeError("all groups must have the same learning rate")
            super().step(closure)

    class FirstGroupsOnly(Squash):
        def settings(self, group):
            known = vars(self).setdefault("known", list(self.param_groups))
            return known[[x is group for x in self.param_groups].index(True)]

    select = "event_pairs add_group loop"
    (reason,) = optconform.check(OneRate, "none", select=select).skipped
    assert reason.startswith("not offered: these settings (RuntimeError: all groups")
    assert faults(optconform.check(FirstGroupsOnly, "none", select=select))


@pytest.mark.slow
def test_an_optimizer_that_does_not_repeat_itself_is_one_finding():
    class Unseeded(Squash):
        def direction(self, p, g, state, h):
            noise = np.random.default_rng().normal(size=p.shape)
            return super().direction(p, g, state, h) + torch.tensor(noise, dtype=p.dtype) / 100

    (fault,) = faults(optconform.check(Unseeded, against=Squash))
    assert fault.check == "equal_seeds"
