"""Each stock optimizer has a rule, and the diagnosis names the mistakes that real ones have."""

import itertools

import keras
import numpy as np
import optax
import pytest
import tensorflow as tf
import torch

import optconform
from optconform.hyperparameters import probe_rule
from optconform.port.registry import RULES
from optconform.reference.bound import Bounded
from optconform.reference.mistakes import MISTAKES
from optconform.reference.options import CAUTIOUS, LOOKAHEAD, with_options
from optconform.reference.precision import Precision
from tests.ports import torch_rules

V1 = tf.compat.v1.train
WITHOUT_RULE = {"LBFGS", "LossScaleOptimizer", "MultiOptimizer", "SyncReplicasOptimizer"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "module", [torch.optim, keras.optimizers, V1], ids=["torch", "keras", "v1"]
)
def test_every_stock_optimizer_but_lbfgs_and_the_wrappers_has_a_rule(module):
    classes = {name: x for name, x in vars(module).items() if isinstance(x, type)}
    own = {name for name, x in classes.items() if module.Optimizer in x.__mro__[1:]} - WITHOUT_RULE
    assert len(own) >= 10
    assert not [name for name in own if not optconform.identify(classes[name]).rule]


@pytest.mark.parametrize(
    ("optimizer", "rule"),
    [
        (V1.FtrlOptimizer, "ftrl"),
        (V1.AdagradDAOptimizer, "adagradda"),
        (V1.ProximalAdagradOptimizer, "proximaladagrad"),
        (V1.ProximalGradientDescentOptimizer, "proximalgradientdescent"),
        (optax.lars, "lars"),
        (optax.yogi, "yogi"),
        (optax.novograd, "novograd"),
        (optax.contrib.ademamix, "ademamix"),
        (optax.contrib.adopt, "adopt"),
        (optax.contrib.madgrad, "madgrad"),
    ],
)
def test_a_framework_follows_the_rule(optimizer, rule):
    found = optconform.identify(optimizer)
    assert (found.rule, found.exact) == (rule, True)


def test_a_proximal_rule_is_not_taken_for_the_plain_one_that_it_is_at_its_defaults():
    def with_accumulator(learning_rate, initial_accumulator_value=0.1, l1=0.0, l2=0.0):
        return V1.ProximalAdagradOptimizer(learning_rate, initial_accumulator_value, l1, l2)

    assert optconform.identify(with_accumulator).rule == "proximaladagrad"


@pytest.mark.parametrize(
    ("optimizer", "cause"),
    [
        (optax.rprop, "the one that the previous gradient called for"),
        (optax.adan, "weighted by 1 - beta2"),
        (optax.contrib.schedule_free_adamw, "by the learning rate of the next step"),
        (keras.optimizers.ScheduleFreeAdamW, "from z after its step"),
    ],
)
def test_a_real_fault_is_named(optimizer, cause):
    """Each has a script in examples/reproducers."""
    assert cause in str(optconform.identify(optimizer))


def test_adagrad_da_is_given_the_global_step_that_it_advances():
    def with_a_constant(learning_rate, l1=0.0, l2=0.0, initial_accumulator_value=0.1):
        return V1.AdagradDAOptimizer(learning_rate, np.int64(0), initial_accumulator_value, l1, l2)

    for check in ("minimize", "checkpoint_resume", "new_optimizer"):
        assert optconform.check(V1.AdagradDAOptimizer, select=f"{check} float32").conforms
        assert not optconform.check(
            with_a_constant, "adagradda", select=f"{check} float32"
        ).conforms


def test_asgds_average_is_judged():
    class AveragesFromTheStart(torch.optim.ASGD):
        def __init__(self, params, lr=0.01, lambd=1e-4, alpha=0.75, t0=1e6):
            super().__init__(params, lr, lambd, alpha, 0)

    for cls, conforms in [(torch.optim.ASGD, True), (AveragesFromTheStart, False)]:
        assert optconform.check(cls, "asgd", select="evaluation_weights").conforms == conforms


def test_to_give_no_weights_for_evaluation_is_a_hazard():
    class Silent(torch_rules.ScheduleFree):
        eval = None

        def change(self, y, g, state, h):
            if state:
                state["x"] = state["z"].lerp(y, 1 / h["betas"][0])
            change = super().change(y, g, state, h)
            del state["x"]
            return change

    for cls, levels in [(torch_rules.ScheduleFree, []), (Silent, ["hazard"])]:
        report = optconform.check(cls, select="evaluation_weights float32")
        assert [finding.level for finding in report.findings] == levels


def test_a_second_moment_that_squares_twice_is_named():
    class Yogi:
        power = 2

        def __init__(self, lr=0.01, b1=0.9, b2=0.999, eps=1e-3):
            self.h, self.t, self.slots = (lr, b1, b2, eps), 0, {}

        def step(self, weights, gradients):
            (lr, b1, b2, eps), self.t = self.h, self.t + 1
            for i, (x, g) in enumerate(zip(weights, gradients)):
                m, v = self.slots.get(i, (0, 1e-6))
                m = b1 * m + (1 - b1) * g
                v = v - (1 - b2) * np.sign(v - g**self.power) * g**self.power
                x -= lr * m / (1 - b1**self.t) / (np.sqrt(v / (1 - b2**self.t)) + eps)
                self.slots[i] = m, v

    assert optconform.identify(Yogi).exact
    Yogi.power = 4
    assert "the squared gradient is squared again" in str(optconform.identify(Yogi))


def test_each_mistake_can_be_made_in_each_rule_that_it_is_of():
    made = set()
    rules = [probe_rule(rule) for rule in RULES.values()]
    rules.append(with_options(rules[0], [CAUTIOUS, LOOKAHEAD]))
    for rule, mistake in itertools.product(rules, MISTAKES):
        if isinstance(rule, mistake.of):
            x = Bounded.exact(np.ones((4, 4)), Precision.conforming("float32"))
            mistaken = mistake.made_in(rule, ["x"]).for_variable("x")
            state = mistaken.init(x)
            for gradient in np.random.RandomState(0).normal(size=(2, 4, 4)):
                x, state = mistaken.step(x, gradient, state)
            assert (x.shape, state.step) == ((4, 4), 2)
            made.add(mistake)
    assert made == set(MISTAKES)


def test_a_wrong_proximal_step_is_not_excused_as_sgd():
    class ProximalSGD:
        def __init__(self, lr=0.01, l1=0.0):
            self.lr, self.l1 = lr, l1

        def threshold(self):
            return self.lr * self.l1

        def step(self, weights, gradients):
            moved = [x - self.lr * g for x, g in zip(weights, gradients)]
            return [x - np.clip(x, -self.threshold(), self.threshold()) for x in moved]

    found = optconform.identify(ProximalSGD)
    assert (found.rule, found.exact) == ("proximalgradientdescent", True)
    ProximalSGD.threshold = lambda self: self.l1 + 0.5 * self.lr * self.l1
    found = optconform.identify(ProximalSGD)
    assert (found.rule, found.exact) == ("proximalgradientdescent", False)


def test_asgd_may_average_on_time():
    class OnTime(torch.optim.ASGD):
        sooner = 1

        def __init__(self, params, lr=0.01, lambd=1e-4, alpha=0.75, t0=1e6):
            super().__init__(params, lr, lambd, alpha, t0 - self.sooner)

    for OnTime.sooner, conforms in [(1, True), (2, False)]:
        assert optconform.check(OnTime, "asgd", select="evaluation_weights").conforms == conforms
