"""Rules from outside the package, and how a constructor's arguments are matched to a rule."""

import functools
import inspect
import re
from dataclasses import dataclass

import numpy as np
import optax
import pytest
import torch

import optconform
from optconform import Implementation, reference
from tests.ports import arrays, own_lars
from tests.ports.own_lars import LARS, MyLARS


def test_a_rule_over_a_whole_tensor_gets_the_suite_even_if_it_does_not_say_what_it_is():
    class Undeclared(LARS):
        elementwise = True

    assert optconform.check(MyLARS, Undeclared, select="_variables").conforms
    assert not optconform.check(
        lambda lr, momentum, trust: MyLARS(lr, momentum), LARS, select="dense_up"
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (np.cumsum, "no error bound is known for np.cumsum"),
        (lambda g: np.linalg.pinv(g.reshape(1, -1)).reshape(g.shape), "np.linalg.pinv"),
        (lambda g: g / g.std(), "an array's .std"),
        (lambda g: g / float(np.sum(g * g)), "float"),
        (lambda g: g / np.sum(g * g, axis=1, keepdims=True), "give it `rank = 2`"),
    ],
)
def test_an_operation_without_a_bound_gets_a_message_with_its_line(formula, message):
    @dataclass(frozen=True)
    class Odd(reference.Rule):
        def update(self, x, g, t):
            return (x - self.learning_rate * formula(g),)

    with pytest.raises(optconform.TargetError, match=message) as raised:
        optconform.check(MyLARS, Odd)
    assert re.match("the rule Odd fails at `.*(lambda g|formula)", str(raised.value))


@pytest.mark.parametrize(
    "port",
    [
        Implementation.from_class(torch.optim.SGD, reference.SGD, arguments={"momentum": 0.5}),
        Implementation(reference.SGD, lambda h: lambda p: torch.optim.SGD(p, h.learning_rate, 0.5)),
        Implementation.from_class(
            functools.partial(torch.optim.SGD, weight_decay=0.1), reference.SGD
        ),
    ],
    ids=["fixed", "built in", "on by default"],
)
def test_a_setting_that_the_port_has_without_being_told_is_part_of_its_rule(port):
    assert optconform.check(port, select="dense_updates float32").conforms


def test_a_build_function_may_hand_on_a_rules_own_option():
    def build(h, honoured):
        nesterov = h.nesterov and honoured
        return lambda p: torch.optim.SGD(p, h.learning_rate, h.momentum, nesterov=nesterov)

    for honoured in (True, False):
        port = Implementation(reference.SGD, functools.partial(build, honoured=honoured))
        assert optconform.check(port, select="each_option nesterov dense loop").conforms == honoured


@pytest.mark.parametrize(
    "name",
    [
        "SGD",
        "RMSprop",
        "Adagrad",
        "Adadelta",
        "Adamax",
        "NAdam",
        "Adafactor",
        "Muon",
        "ASGD",
        "Rprop",
    ],
)
def test_a_class_is_identified_by_its_steps_and_not_by_its_name(name):
    cls = getattr(torch.optim, name)

    def nameless(*args, **kwargs):
        return cls(*args, **kwargs)

    nameless.__signature__ = inspect.signature(cls)
    found = optconform.identify(nameless)
    assert (found.rule, found.exact) == (name.lower(), True)


def test_a_class_is_not_excused_because_its_mistake_makes_another_rule_of_it():
    found = optconform.identify(type("MyLAMB", (arrays.Adam,), {}))
    assert (found.rule, found.exact) == ("lamb", False)
    assert "the trust ratio is not applied" in str(found)


def test_a_rule_of_ones_own_may_have_the_name_of_a_built_in_one():
    """This LARS has a field `trust`, which the suite's lacks."""
    target, rule = (f"{own_lars.__file__}:{name}" for name in ("MyLARS", "LARS"))
    assert "trust_coefficient=h.trust)" in optconform.check(target, rule, select="dense_up").text()
    built_in = optconform.check(target, "lars", select="dense_up")
    assert built_in.conforms
    assert "h.trust_coefficient)" in built_in.text()


@pytest.mark.parametrize("arguments", [{}, {"decay": 0}, {"rho": 0.5}])
def test_beside_a_settings_own_name_its_alias_means_something_else(arguments):
    def adadelta(params, lr=1.0, rho=0.9, eps=1e-6, decay=0.0):
        return torch.optim.Adadelta(params, lr, rho, eps)

    def confused(params, lr=1.0, rho=0.9, eps=1e-6, decay=0.0):
        return torch.optim.Adadelta(params, lr, decay, eps)

    options = {"arguments": arguments, "select": "dense_updates float32"}
    assert optconform.check(adadelta, "adadelta", **options).conforms
    assert not optconform.check(confused, "adadelta", **options).conforms


def test_the_third_beta_may_stand_beside_a_pair():
    def ademamix(learning_rate=1e-3, betas=(0.9, 0.999), beta3=0.9999, alpha=5.0, eps=1e-8):
        return optax.contrib.ademamix(learning_rate, *betas, beta3, alpha, eps)

    ademamix.__name__ = "nameless"
    found = optconform.identify(ademamix)
    assert (found.rule, found.exact) == ("ademamix", True)
