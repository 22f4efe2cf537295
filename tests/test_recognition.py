"""Which rule a bare class is held to, if any."""

import math

import pytest
import torch

from optconform.analysis.errors import TargetError
from optconform.ports.targets import Selection, load_ports
from tests.ports.torch_frame import Torch
from tests.verdicts import judged, outcomes


class Biased(Torch):
    def count(self, state):
        return 10**9


@pytest.mark.parametrize(
    ("name", "hint"),
    [("Rprop", "The rules are"), ("LBFGS", "The rules are"), ("ASGD", "The nearest is SGD")],
)
def test_an_optimizer_without_a_rule_is_not_judged(name, hint):
    with pytest.raises(TargetError, match=f"fits no rule, so it is not judged. {hint}"):
        load_ports([f"torch.optim:{name}"], Selection())


class MyAdam(Torch):
    def gradient(self, g, settings):
        return g + g * g / 8


class AdamX(MyAdam):
    pass


class Ceilinged(Torch):
    def __init__(self, params, lr, betas, eps, ceiling=100.0):
        super().__init__(params, lr, betas, eps)

    def gradient(self, g, settings):
        return g.clamp(-100, 100)


@pytest.mark.parametrize("name", ["MyAdam", "Biased"])
def test_a_faulty_adam_is_judged_as_adam(name):
    (port,) = load_ports([f"{__name__}:{name}"], Selection())
    assert (port.rule_name, outcomes(port, "large_weights")) == ("adam", {"failed"})


@pytest.mark.parametrize("name", ["AdamX", "Ceilinged"])
def test_a_relative_of_adam_is_only_told_how_near_it_is(name):
    with pytest.raises(TargetError, match=r"fits no rule.*--rule a"):
        load_ports([f"{__name__}:{name}"], Selection())


class Paged(Torch):
    def __init__(self, params, lr, betas, eps, amsgrad=False, page_size=4096):
        super().__init__(params, lr, betas, eps)


class Cautious(Torch):
    def __init__(self, params, lr, betas, eps, weight_decay=0.0, page_size=4096):
        super().__init__(params, lr, betas, eps, weight_decay)

    def change(self, x, g, state, settings):
        direction = self.direction(x, g, state, settings)
        return settings["lr"] * (direction + settings["weight_decay"] * x * (direction * x > 0))


def test_an_option_that_does_nothing_is_a_fault_and_not_another_algorithm():
    (port,) = load_ports([Paged], Selection())
    (finding,) = judged(port, "each_option").findings
    assert finding.problem.causes == ["amsgrad is ignored"]


def test_an_option_with_a_meaning_of_its_own_is_another_algorithm():
    with pytest.raises(TargetError, match="starts as Adam, until a mechanism of its own"):
        load_ports([Cautious], Selection())


def test_a_small_difference_is_not_called_none():
    class Nearly(Paged):
        def settings(self, group):
            return {**group, "lr": 1.001 * group["lr"]}

    with pytest.raises(TargetError, match="its steps differ by less than 1%"):
        load_ports([Nearly], Selection())


class DecayingSGD(torch.optim.SGD):
    def __init__(self, params, weight_decay, lr=0.1, momentum=0.0):
        super().__init__(params, lr, momentum, weight_decay=weight_decay)


class DecayingAdam(Torch):
    def __init__(self, params, weight_decay, lr, betas, eps):
        super().__init__(params, lr, betas, eps, weight_decay)


@pytest.mark.parametrize(
    ("cls", "given", "found"),
    [(DecayingSGD, None, "sgd"), (DecayingSGD, "sgd", "sgd"), (DecayingAdam, None, "adamw")],
)
def test_an_option_that_a_class_requires_is_switched_on(cls, given, found):
    (port,) = load_ports([cls], Selection(given))
    assert (port.rule_name, port.rule.weight_decay) == (found, 0.25)
    assert outcomes(port, "large_weights", "each_hyperparameter") == {"passed"}


class OffAtZero(Torch):
    def __init__(self, params, lr, betas, eps, max_grad_norm=1.0):
        super().__init__(params, lr, betas, eps)
        self.limit = self.limit_from(max_grad_norm)

    def limit_from(self, given):
        return given if given > 0 else math.inf

    def gradient(self, g, settings):
        return g * min(1, self.limit / (float(g.norm()) + 1e-6))


class OffAtNone(OffAtZero):
    def limit_from(self, given):
        return math.inf if given is None else given


class NoneMeansDefault(OffAtZero):
    def limit_from(self, given):
        return 1.0 if given is None else given or math.inf


class NeverOff(OffAtZero):
    def limit_from(self, given):
        return float(given)


class ClipsEachElement(OffAtNone):
    def gradient(self, g, settings):
        return g.clamp(-self.limit, self.limit)


class ClipsAllTogether(OffAtZero):
    def gradient(self, g, settings):
        every = [p.grad.norm() for p in settings["params"] if p.grad is not None]
        return g * min(1, self.limit / (float(torch.stack(every).norm()) + 1e-6))


class OwnWord(OffAtNone):
    def __init__(self, params, lr, betas, eps, clip_at=5.0):
        super().__init__(params, lr, betas, eps, clip_at)


@pytest.mark.parametrize("rule", [None, "adam"])
@pytest.mark.parametrize(
    ("cls", "argument"),
    [
        (OffAtZero, "max_grad_norm=h.clipnorm"),
        (OffAtNone, "max_grad_norm=h.clipnorm"),
        (NoneMeansDefault, "max_grad_norm=h.clipnorm"),
        (NeverOff, "max_grad_norm=h.clipnorm"),
        (ClipsEachElement, "max_grad_norm=h.clipvalue"),
        (ClipsAllTogether, "max_grad_norm=h.global_clipnorm"),
        (OwnWord, "clip_at=h.clipnorm"),
    ],
)
def test_clipping_that_is_on_by_default_is_identified_and_judged(cls, argument, rule):
    (port,) = load_ports([cls], Selection(rule))
    assert port.built_as.endswith(f"eps=h.epsilon, {argument})")
    assert outcomes(port, "large_weights", "own_settings", "each_option") == {"passed"}


@pytest.mark.parametrize(("limit", "outcome"), [(1.0, "passed"), (3.0, "failed")])
def test_clipping_is_judged_at_the_limit_that_the_user_gave(limit, outcome):
    class WrongAtThree(OffAtZero):
        def limit_from(self, given):
            return 4 if given == 3 else super().limit_from(given)

    (port,) = load_ports([WrongAtThree], Selection("adam", {"max_grad_norm": limit}))
    assert outcomes(port, "own_settings") == {outcome}
