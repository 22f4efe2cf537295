"""`--arg`: as people type it, for a hyperparameter, and for a setting that the rule lacks."""

import functools
import re

import pytest
import torch

import optconform
from optconform import reference
from optconform.errors import TargetError
from optconform.port.loading import load_ports
from optconform.port.port import summary_of
from optconform.port.selection import Selection
from tests.ports import arrays
from tests.ports.torch_frame import Torch
from tests.verdicts import judged, outcomes


def load(target, *arguments, rule=None):
    return load_ports([target], Selection(rule, arguments))[0]


@pytest.mark.parametrize("rule", [None, "adam"])
def test_a_hyperparameter_may_be_given_and_is_tried_at_that_value(rule):
    class Adam(Torch):
        def settings(self, group):
            return {**group, "lr": 0.02 if group["lr"] == 0.01 else group["lr"]}

    assert outcomes(load(Adam, "lr=0.03", "betas=0.8,0.9", rule=rule), "own_settings") == {"passed"}
    assert outcomes(load(Adam, "lr=0.01", rule=rule), "own_settings") == {"failed"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *((f"nesterov={word}", False) for word in ("FALSE", "false", "no", "Off", " False ")),
        *((f"nesterov={word}", True) for word in ("TRUE", "yes")),
        ("weight-decay=.5", 0.5),
        ("foreach=none", None),
    ],
)
def test_a_value_reads_as_it_is_meant(text, value):
    (found,) = load(torch.optim.SGD, text, rule="sgd").builder.constructor.fixed.values()
    assert (found, type(found)) == (value, type(value))


class Swallows(Torch):
    def __init__(self, params, lr=0.1, betas=(0.9, 0.99), eps=1e-8, **_):
        super().__init__(params, lr, betas, eps)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("maximize=nope", "maximize is True or False, and not 'nope'"),
        ("lr=0,01", "lr is a number such as 0.1, and not '0,01'"),
        ("betas=0.9", "betas=0.9 is not a value for beta1 and beta2"),
        ("weight_decy=0.1", "no argument weight_decy; did you mean weight_decay"),
    ],
)
def test_a_slip_is_named(text, message):
    with pytest.raises(TargetError, match=message):
        load(Swallows, text, rule="adam")


def test_a_dot_serves_for_the_colon():
    assert load("torch.optim.Adam").target == "torch.optim:Adam"
    assert load("torch.optim::Adam").target == "torch.optim:Adam"
    with pytest.raises(TargetError, match=r"as port\.py:NAME"):
        load("port.py")


def test_sgd_does_not_damp_without_momentum():
    rule, x = reference.SGD(learning_rate=1.0, dampening=0.5), 0.0
    state = rule.init(x)
    for _ in range(2):
        x, state = rule.step(x, 1.0, state)
    assert x == -2
    port = load("torch.optim:SGD", "dampening=0.25")
    assert outcomes(port, "default_settings", "each_hyperparameter") == {"passed"}


class Masked(Torch):
    def __init__(self, params, lr=0.1, betas=(0.9, 0.99), eps=1e-8, skip_rank=None, note=""):
        super().__init__(params, lr, betas, eps)
        self.defaults["skip_rank"] = skip_rank

    def change(self, x, g, state, settings):
        return super().change(x, g, state, settings) * (x.ndim != self.defaults["skip_rank"])


@pytest.mark.parametrize(
    ("target", "arguments", "named"),
    [
        (Masked, ["skip_rank=1", "note=hello"], "skip_rank=1"),
        (Masked, ["skip_rank=2"], "skip_rank=2"),
        (functools.partial(Masked, skip_rank=1), [], "skip_rank=1"),
        (arrays.ScaledAdam, ["scale=1.5"], "scale=1.5"),
        (torch.optim.Muon, ["ns_coefficients=(2,-1.5,0.5)"], r"ns_coefficients=\(2, -1.5, 0.5\)"),
    ],
)
def test_a_setting_that_the_rule_lacks_is_named_and_not_blamed(target, arguments, named):
    port = load(target, *arguments)
    assert (port.rule_name, summary_of(port).lacks_formula) == (None, True)
    assert re.match(f"{named} changes its steps", port.formula.reason)


def test_a_setting_under_which_no_step_runs_is_not_blamed():
    with pytest.raises(TargetError, match="cannot be run: its first step raises"):
        load(torch.optim.Adam, "differentiable=True")


def test_such_a_setting_may_show_only_in_some_cases():
    for rank in (0, 3, 5):
        report = judged(load(Masked, f"skip_rank={rank}"), "equal_seeds", "sizes_and_ranks")
        assert (report.verdict.value, report.findings) == ("not judged", [])
        assert report.port.formula.reason.startswith(f"skip_rank={rank} changes its steps")


def test_a_setting_excuses_no_fault_that_is_there_without_it_or_in_a_resume():
    class Forgets(arrays.Adam):
        def __init__(self, lr=0.1, betas=(0.9, 0.99), eps=1e-8, compact=False):
            super().__init__(lr, betas, eps)
            self.compact = compact

        def save(self):
            return 0 if self.compact else self.t, self.m, self.v

    class TooFar(arrays.TooFarAdam, Forgets):
        pass

    for cls, select in [(Forgets, "checkpoint_resume"), (TooFar, "dense_updates")]:
        report = optconform.check(cls, "adam", arguments={"compact": True}, select=select)
        assert report.verdict == "does not conform"


def test_an_argument_that_the_class_lacks_gets_the_names_that_it_has():
    assert load("torch.optim:Adam", "lr=0.1")
    with pytest.raises(TargetError, match=r"'learning_rate'. Its arguments are params, lr, betas"):
        load("torch.optim:Adam", "learning_rate=0.1")
