"""The rules beyond Adam's, against real frameworks in float64 and against mpmath."""

import keras
import mpmath
import numpy as np
import pytest
import torch

from optconform import reference as rules
from optconform.reference.bound import Bounded
from optconform.reference.precision import Precision

RATES = [0.5 / 2 ** (step // 8) for step in range(24)]


def problem(shape):
    random = np.random.RandomState(0)
    sizes = np.geomspace(2, 1e-3, int(np.prod(shape))).reshape(shape)
    return random.normal(size=shape), random.normal(size=(len(RATES), *shape)) * sizes


def trained(rule_class, fields, x, gradients):
    rule = rule_class(learning_rate=lambda step: RATES[int(step)], **fields)
    state = rule.init(x)
    for g in gradients:
        x, state = rule.step(x, g, state)
    return x


FLOOR = {"epsilon_use": "floor", "epsilon1": 0.01, "weight_decay": 0.1}


@pytest.mark.parametrize("shape", [(5,), (2, 3, 4)])
@pytest.mark.parametrize(
    ("name", "fields", "arguments"),
    [
        ("SGD", {}, {}),
        ("SGD", *[{"momentum": 0.9, "dampening": 0.3}] * 2),
        ("SGD", *[{"momentum": 0.9, "nesterov": True}] * 2),
        ("RMSprop", {"rho": 0.99}, {}),
        (
            "RMSprop",
            {"momentum": 0.5, "centered": True},
            {"momentum": 0.5, "centered": True, "alpha": 0.9},
        ),
        ("Adagrad", *[{"lr_decay": 0.1, "initial_accumulator_value": 0.2}] * 2),
        ("Adadelta", {}, {}),
        ("Adamax", {"epsilon_use": "in_maximum"}, {}),
        ("NAdam", {}, {}),
        ("NAdam", *[{"momentum_decay": 0.5}] * 2),
        ("Adafactor", FLOOR, {"eps": (0.01, 0.001), "weight_decay": 0.1}),
    ],
)
def test_a_rule_agrees_with_torch(name, fields, arguments, shape):
    x, gradients = problem(shape)
    parameter = torch.tensor(x, requires_grad=True)
    optimizer = getattr(torch.optim, name)([parameter], **arguments)
    # NAdam keeps its running product in the default dtype.
    torch.set_default_dtype(torch.float64)
    try:
        for optimizer.param_groups[0]["lr"], parameter.grad in zip(
            RATES, map(torch.tensor, gradients)
        ):
            optimizer.step()
    finally:
        torch.set_default_dtype(torch.float32)
    expected = trained(getattr(rules, name), fields, x, gradients)
    assert parameter.detach().numpy() == pytest.approx(expected, abs=1e-11)


# Keras passes these through float32.
BETAS = {"beta1": 0.75, "beta2": 0.875}, {"beta_1": 0.75, "beta_2": 0.875}
DECAY = {"weight_decay": 0.125}


@pytest.mark.parametrize("shape", [(3, 5), (6, 2)])
@pytest.mark.parametrize(
    ("rule", "fields", "cls", "arguments"),
    [
        (rules.SGD, {"momentum": 0.75, "rate_enters": "velocity"}, "SGD", {"momentum": 0.75}),
        (rules.Lion, {**BETAS[0], **DECAY}, "Lion", {**BETAS[1], **DECAY}),
        (
            rules.LAMB,
            {**BETAS[0], **DECAY, "epsilon": 0.0625, "decay_style": "scaled"},
            "Lamb",
            {**BETAS[1], **DECAY, "epsilon": 0.0625},
        ),
        (
            rules.Muon,
            {"momentum": 0.75, "momentum_form": "sum", "scaling": "none", **DECAY},
            "Muon",
            {"momentum": 0.75, "rms_rate": None, **DECAY},
        ),
    ],
)
def test_a_rule_agrees_with_keras(rule, fields, cls, arguments, shape):
    x, gradients = problem(shape)
    variable = keras.Variable(x, dtype="float64")
    optimizer = getattr(keras.optimizers, cls)(**arguments)
    for optimizer.learning_rate, g in zip(RATES, gradients):
        optimizer.apply([keras.ops.convert_to_tensor(g, "float64")], [variable])
    assert variable.numpy() == pytest.approx(trained(rule, fields, x, gradients), abs=1e-11)


def adabelief(x, gradients, beta1=0.9, beta2=0.999, epsilon=1e-4):
    m = s = 0
    for t, (rate, g) in enumerate(zip(RATES, gradients), 1):
        m = beta1 * m + (1 - beta1) * g
        s = beta2 * s + (1 - beta2) * (g - m) ** 2 + epsilon
        x -= rate * m / (1 - beta1**t) / (mpmath.sqrt(s / (1 - beta2**t)) + epsilon)
    return x


def addsign(x, gradients, beta=0.9):
    m = 0
    for step, (rate, g) in enumerate(zip(RATES, gradients)):
        m = beta * m + (1 - beta) * g
        x -= rate * (1 + max(1 - mpmath.mpf(step) / 20, 0) * mpmath.sign(g * m)) * g
    return x


@pytest.mark.parametrize(
    ("rule", "fields", "paper"),
    [
        (rules.AdaBelief, {"epsilon": 1e-4}, adabelief),
        (rules.AddSign, {"sign_decay": rules.LinearDecay(20)}, addsign),
    ],
)
def test_a_rule_agrees_with_its_paper_in_mpmath(rule, fields, paper):
    x, gradients = problem((5,))
    with mpmath.workdps(50):
        exact = [float(paper(mpmath.mpf(x[i]), map(mpmath.mpf, gradients[:, i]))) for i in range(5)]
    assert trained(rule, fields, x, gradients) == pytest.approx(exact, abs=1e-11)


@pytest.mark.parametrize("shape", [(4, 8), (8, 32), (5, 5), (9, 2)])
def test_muons_sampled_bound_holds_torchs_error_and_not_one_more_iteration(shape):
    rule, caught = rules.Muon(learning_rate=1.0, iterates_in="bfloat16"), 0
    start = Bounded.exact(np.zeros(shape), Precision.conforming("float32"))
    for g in np.random.RandomState(0).normal(size=(40, *shape)).astype(np.float32):
        expected, _ = rule.step(start, g, rule.init(start))
        errors = []
        for iterations in (5, 6):
            parameter = torch.zeros(shape, requires_grad=True)
            parameter.grad = torch.tensor(g)
            torch.optim.Muon([parameter], lr=1.0, ns_steps=iterations).step()
            errors.append(
                np.max(np.abs(parameter.detach().numpy() - expected.value) / expected.bound)
            )
        assert errors[0] < 1
        caught += errors[1] > 1
    # A case has that many steps, and one is enough.
    assert caught >= 2


def test_muon_takes_only_matrices():
    with pytest.raises(ValueError, match="needs 2 axes"):
        rules.Muon().step(np.ones(3), np.ones(3), rules.Muon().init(np.ones(3)))


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: np.mean(a * b, axis=0),
        lambda a, b: np.linalg.norm(a) / np.linalg.norm(b, axis=1, keepdims=True),
        lambda a, b: a.T @ b,
        lambda a, b: np.outer(a[0], b.max(axis=0)).clip(-1, 1).sum(),
    ],
)
def test_a_whole_tensors_operations_stay_inside_a_narrow_bound(formula):
    a, b = np.random.RandomState(0).normal(size=(2, 6, 5)).astype(np.float16)
    expected = formula(*(Bounded.exact(x, Precision.conforming("float16")) for x in (a, b)))
    assert np.all(np.abs(formula(a, b) - expected.value) <= expected.bound)
    assert np.max(expected.bound) < 0.4


@pytest.mark.parametrize(
    ("shape", "rows", "columns"),
    [
        ((3, 4, 3, 3), (3, 1, 3, 3), (1, 4, 3, 3)),
        ((3, 2, 4, 5), (3, 2, 4, 1), (3, 2, 1, 5)),
        ((3, 2), (), ()),
    ],
)
def test_adafactor_falls_back_from_the_first_axes_as_timm_does(shape, rows, columns):
    rule, x = rules.Adafactor(axes="first", min_dim_size_to_factor=2), np.ones(shape)
    slots = rule.step(x, x, rule.init(x))[1].slots
    assert (np.shape(slots["rows"]), np.shape(slots["columns"])) == (rows, columns)
