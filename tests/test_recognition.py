"""Which rule a bare class must follow, if any."""

import math

import pytest
import torch

from optconform.errors import TargetError
from optconform.port.loading import load_ports
from optconform.port.port import summary_of
from optconform.port.selection import Selection
from tests.commands import ONE_CASE, ROOT
from tests.ports.torch_frame import Biased, Torch
from tests.verdicts import judged, outcomes


def renamed(cls, name, **attributes):
    return type(name, (cls,), attributes)


@pytest.mark.parametrize("name", ["fromage", "sm3"])
def test_an_optimizer_without_a_rule_is_left_to_the_laws(name):
    (port,) = load_ports([f"optax:{name}"], Selection())
    assert (port.rule_name, port.formula.result) == (None, "no rule")
    assert port.formula.reason.startswith("the nearest is")


class Odd(Torch):
    """No known mistake explains its steps."""

    def gradient(self, g, settings):
        return g + g * g / 8


class Ceilinged(Torch):
    def gradient(self, g, settings):
        return g.clamp(-100, 100)


class Nearly(Torch):
    def settings(self, group):
        return {**group, "lr": 1.001 * group["lr"]}


class Growing(Torch):
    def change(self, x, g, state, settings):
        return super().change(x, g, state, settings) * max(1e-3, state["step"] / 1e5)


@pytest.mark.parametrize(
    ("cls", "name"),
    [
        *((Odd, name) for name in ("Adam", "MyAdam", "FusedAdam", "AdamOptimizer", "my_adam")),
        (Ceilinged, "Adam"),
        (Biased, "BertAdam"),
        (Nearly, "QuickAdam"),
    ],
)
def test_a_class_is_a_faulty_port_where_its_name_says_so(cls, name):
    (port,) = load_ports([renamed(cls, name)], Selection())
    assert (port.rule_name, "failed" in outcomes(port, "extreme_gradients")) == ("adam", True)


@pytest.mark.parametrize(
    ("cls", "name", "hint"),
    [
        (Odd, "AdamX", "its steps differ by"),
        (Odd, "OddAdam", "its steps differ by"),
        (Nearly, "Navigator", "its steps differ by less than 1%"),
        (Growing, "GrowingAdam", "The nearest is"),
        (Biased, "Navigator", "--variant debiasing=none"),
        (Ceilinged, "CeilingedAdam", "starts as Adam, until a mechanism of its own"),
    ],
)
def test_any_other_class_is_only_told_how_near_it_is(cls, name, hint):
    misleading = renamed(cls, name, __doc__="Like Adam.", __module__="adam")
    with pytest.raises(TargetError, match=f"fits no rule.*{hint}.*--rule"):
        load_ports([misleading], Selection(needs_rule=True))


class Blended(Torch):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, blend=(0.5, 2.0)):
        super().__init__(params, lr, betas, eps)
        self.blend = blend

    def direction(self, p, g, state, settings):
        return super().direction(p, g, state, settings) + self.blend[0] * g.tanh() * self.blend[1]


def test_a_term_that_a_namesake_adds_by_default_is_named_and_not_blamed():
    (port,) = load_ports([renamed(Blended, "Adam")], Selection())
    assert (port.rule_name, summary_of(port).lacks_formula) == (None, True)
    assert "--arg 'blend=(0.0, 2.0)'" in port.formula.reason


@pytest.mark.parametrize(("is_used", "rule"), [(True, None), (False, "adam")])
def test_an_option_that_brings_in_a_number_of_the_classes_own_makes_another_algorithm(
    is_used, rule
):
    class Trusting(Torch):
        def __init__(
            self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0, trust=0.1
        ):
            super().__init__(params, lr, betas, eps, weight_decay)
            self.trust = trust if is_used else 0.1

        def change(self, x, g, state, settings):
            trust = self.trust if settings["weight_decay"] else 1
            return trust * super().change(x, g, state, settings)

    assert load_ports([Trusting], Selection())[0].rule_name == rule


def test_a_class_that_ignores_its_rate_until_a_switch_selects_the_rule_gets_that_switch():
    class Adafactor(torch.optim.Adafactor):
        def __init__(self, params, lr=0.01, beta2_decay=-0.8, eps=(None, 1e-3), relative_step=True):
            super().__init__(params, 0.01 if relative_step else lr, beta2_decay, eps)

    (port,) = load_ports([Adafactor], Selection())
    assert outcomes(port, "large_weights") == {"passed"}


def test_a_class_that_steers_by_its_closures_loss_is_another_algorithm():
    class Steered(Torch):
        def loss_of(self, closure):
            self.loss = super().loss_of(closure)
            return self.loss

        def settings(self, group):
            return {**group, "lr": group["lr"] * (1 + (self.loss or torch.zeros(())).tanh().item())}

    (port,) = load_ports([Steered], Selection())
    assert (port.rule_name, outcomes(port, "closure")) == (None, {"passed"})


def test_a_declared_departure_counts_whatever_the_name():
    (port,) = load_ports([Biased], Selection(variants=["debiasing=none"]))
    assert (port.rule_name, outcomes(port, "large_weights")) == ("adam", {"passed"})


@pytest.mark.parametrize("folder", ["src", "my-packages", "site-packages"])
def test_no_verdict_depends_on_a_path(tmp_path, folder):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "port.py").write_text(
        f"from {__name__} import Odd\nclass MyAdam(Odd): ..."
    )
    assert load_ports([f"{tmp_path / folder}/port.py:MyAdam"], Selection())[0].rule_name == "adam"


class Paged(Torch):
    def __init__(self, params, lr, betas, eps, amsgrad=False, page_size=4096):
        super().__init__(params, lr, betas, eps)


def test_a_class_that_follows_a_rule_is_held_to_all_of_it():
    (port,) = load_ports([Paged], Selection())
    (finding,) = judged(port, "each_option").findings
    assert finding.problem.causes == ["amsgrad is ignored"]


COUNTED = """\
from tests.ports.arrays import Adam

class Port(Adam):
    def step(self, weights, gradients):
        self.count = getattr(self, "count", 0) + 1
        if self.count == 1000:
            print(file=open("long_runs", "a"), flush=True)
        return super().step(weights, gradients)
"""


def test_a_librarys_class_is_recognised_once_for_all_workers(run, tmp_path):
    (tmp_path / "port.py").write_text(COUNTED)
    result = run("optconform", "check", "port.py:P*", "-n2", *ONE_CASE, PYTHONPATH=str(ROOT))
    assert result.returncode == 0, result.text
    assert (tmp_path / "long_runs").read_text() == "\n"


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
    assert (port.rule_name, port.settings.weight_decay) == (found, 0.25)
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
def test_clipping_that_is_on_by_default_is_identified_and_judged(cls, argument):
    (port,) = load_ports([cls], Selection())
    assert load_ports([cls], Selection("adam"))[0].built_as == port.built_as
    assert port.built_as.endswith(f"eps=h.epsilon, {argument})")
    assert outcomes(port, "large_weights", "own_settings", "each_option") == {"passed"}


@pytest.mark.parametrize(("limit", "outcome"), [(1.0, "passed"), (3.0, "failed")])
def test_clipping_is_judged_at_the_limit_that_the_user_gave(limit, outcome):
    class WrongAtThree(OffAtZero):
        def limit_from(self, given):
            return 4 if given == 3 else super().limit_from(given)

    (port,) = load_ports([WrongAtThree], Selection("adam", {"max_grad_norm": limit}))
    assert outcomes(port, "own_settings") == {outcome}
