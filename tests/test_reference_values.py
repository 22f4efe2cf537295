"""The reference against known answers and against mpmath, which shares none of its code."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from parameterized import parameterized

from optconform import reference
from optconform.reference import SparseGradient
from optconform.reference.fields import variants_of


def trajectory(rule, x, gradients):
    state, visited = rule.init(x), []
    for gradient in gradients:
        x, state = rule.step(x, gradient, state)
        visited.append(x)
    return np.array(visited)


@parameterized.expand(
    [
        ("adam", reference.Adam(), [0.999, 0.998, 0.997]),
        ("adamw", reference.AdamW(weight_decay=1.0), [0.998, 0.996002, 0.994006]),
        ("amsgrad", reference.AMSGrad(maximum="uncorrected"), [0.996838, 0.992588, 0.987638]),
        ("radam", reference.RAdam(), [0.9999, 0.9998, 0.9997]),
        ("radam_hold", reference.RAdam(warm_up="hold"), [1, 1, 1]),
        ("own", reference.Adamirror(), [0.998, 0.997, 0.996]),
        ("rescaled", reference.Adamirror(previous="rescaled"), [0.998, 0.996744, 0.995603]),
        ("repeat", reference.Adamirror(first_step="repeat"), [0.999, 0.998, 0.997]),
        ("powersign", reference.PowerSign(base=2.0), [0.98, 0.96, 0.94]),
    ]
)
def test_three_steps_from_one(name, rule, expected):
    assert trajectory(rule, 1.0, [0.1] * 3) == pytest.approx(expected, abs=6e-7)


@parameterized.expand(
    [
        (reference.LinearDecay(4), [1, 0.75, 0.5, 0.25, 0, 0]),
        (reference.CosineDecay(4), [1, 0.853553, 0.5, 0.146447, 0, 0]),
        (reference.CosineDecay(4, 1.0), [1, 0.5, 0, 0.5, 1, 1]),
        (reference.CosineDecay(4, 1.0, zero_after=0.75), [1, 0.5, 0, 0, 0, 0]),
        (reference.RestartDecay(4), [1, 0.853553, 0.5, 0.146447, 1, 1]),
        (reference.RestartDecay(4, 2.0, zero_after=1.5), [1, 0.5, 1, 0, 0, 0]),
        (reference.InverseTimeDecay(6.0, 1.0), [6, 3, 2, 1.5, 1.2, 1]),
    ]
)
def test_schedules(schedule, expected):
    assert [schedule(step) for step in range(6)] == pytest.approx(expected, abs=1e-6)


@parameterized.expand(
    [
        ("dense", [-1.0, -1.670058, -2.188015], 0.081),
        ("hybrid", [-1.0, -1.0, -1.0], 0.081),
        ("lazy", [-1.0, -1.0, -1.0], 0.1),
    ]
)
def test_rows_that_a_step_does_not_name(sparse, expected, m):
    rule = reference.Adam(learning_rate=1.0, sparse=sparse)
    x = np.zeros(2)
    state = rule.init(x)
    for row, weight in zip([0, 1, 1], expected):
        x, state = rule.step(x, SparseGradient([row], [1.0]), state)
        assert x[0] == pytest.approx(weight, abs=1e-6)
    assert state.slots["m"][0] == pytest.approx(m)


def test_repeated_rows_are_summed_before_squaring():
    gradient = SparseGradient([0, 0], [[0.1], [0.1]])
    moved = trajectory(reference.Adam(learning_rate=0.1), np.zeros((1, 1)), [gradient])
    assert moved.item() == pytest.approx(-0.1)


@parameterized.expand([("dense_1/kernel", 3), ("dense_10/kernel", 3), ("dense_2", 2), ("Dense", 1)])
def test_the_last_matching_multiplier_wins(name, factor):
    rule = reference.Adam(learning_rate=1.0, lr_multiplier={"dense": 2.0, "dense_1": 3.0})
    assert trajectory(rule.for_variable(name), 0.0, [1.0]) == pytest.approx([-factor])


@parameterized.expand([(4, 5), (5, 6)])
def test_radam_first_adapts_on(threshold, step):
    visited = trajectory(reference.RAdam(learning_rate=1.0, threshold=threshold), 0.0, [1.0] * 7)
    moves = -np.diff(visited, prepend=0)
    assert np.flatnonzero(moves < 0.5)[0] + 1 == step


@parameterized.expand([(reference.Adam, 1), (reference.AMSGrad, -1)])
def test_the_counter_example_that_amsgrad_was_made_for(rule_class, side):
    """One large gradient in three points to the optimum at -1; Adam forgets it too soon."""
    rule = rule_class(learning_rate=lambda step: 0.5 / math.sqrt(step + 1), beta1=0.0, beta2=0.1)
    x, state = 0.0, rule.init(0.0)
    for step in range(3000):
        x, state = rule.step(x, 3.0 if step % 3 == 0 else -1.0, state)
        x = np.clip(x, -1, 1)
    assert x == pytest.approx(side, abs=0.02)


def in_fifty_digits(rule, x, gradients):
    name = type(rule).__name__
    x, lr = mpmath.mpf(x), mpmath.mpf(rule.learning_rate)
    m = v = w = last = mpmath.mpf(0)
    for t, g in enumerate(map(mpmath.mpf, gradients), 1):
        if name == "PowerSign":
            m += (g - m) * (1 - mpmath.mpf(rule.beta))
            x -= lr * g * mpmath.power(rule.base, mpmath.sign(g * m))
            yield x
            continue
        b1, b2, eps = map(mpmath.mpf, (rule.beta1, rule.beta2, rule.epsilon))
        c1, c2 = 1 - b1**t, 1 - b2**t
        shift = eps if rule.epsilon_style == "paper" else eps / mpmath.sqrt(c2)
        rescaled = m / c1 / (mpmath.sqrt(v / c2) + shift)
        m, v = m + (g - m) * (1 - b1), v + (g**2 - v) * (1 - b2)
        u = m / c1 / (mpmath.sqrt(v / c2) + shift)
        if name == "AdamW":
            u += rule.weight_decay * x / (1 if rule.decay_style == "scaled" else lr)
        elif name == "AMSGrad":
            w = max(w, v / c2 if rule.maximum == "debiased" else v)
            u = {
                "raw": m / c1 / (mpmath.sqrt(w / c2) + shift),
                "debiased": m / c1 / (mpmath.sqrt(w) + eps),
                "uncorrected": m / (mpmath.sqrt(w) + eps),
            }[rule.maximum]
        elif name == "RAdam":
            top = (1 + b2) / (1 - b2)
            rho = top - 2 * t * b2**t / c2
            if rho > rule.threshold:
                u *= mpmath.sqrt((rho - 4) * (rho - 2) * top / ((top - 4) * (top - 2) * rho))
            else:
                u = m / c1 * (rule.warm_up == "momentum")
        elif name == "Adamirror":
            back = rescaled if rule.previous == "rescaled" else last
            u, last = 2 * u - (u if t == 1 and rule.first_step == "repeat" else back), u
        x -= lr * u
        yield x


def every_variant():
    family = [getattr(reference, n) for n in ("Adam", "AdamW", "AMSGrad", "RAdam", "Adamirror")]
    for rule in family:
        choices = {
            name: spec.choices
            for name, spec in variants_of(rule).items()
            if "dense" in spec.shown_by
        }
        for values in itertools.product(*choices.values()):
            yield rule(learning_rate=0.3, beta2=0.9, epsilon=0.1, **dict(zip(choices, values)))
    yield reference.PowerSign(base=2.5)


@pytest.mark.parametrize("rule", every_variant(), ids=lambda rule: type(rule).__name__)
def test_agrees_with_mpmath(rule):
    gradients = np.random.RandomState(0).normal(size=40) * np.geomspace(1, 0.01, 40)
    with mpmath.workdps(50):
        expected = [float(x) for x in in_fifty_digits(rule, 0.5, gradients)]
    assert trajectory(rule, 0.5, gradients) == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: reference.Adam(beta1=1.0), "beta1"),
        (lambda: reference.Adam(epsilon=math.nan), "epsilon"),
        (lambda: reference.Adam(0.1, 0.9), "by keyword"),
        (lambda: reference.RAdam(threshold=6), "threshold"),
        (lambda: reference.LinearDecay(0), "decay_steps"),
        (lambda: SparseGradient([0], [1.0, 2.0]), "1 indices"),
        (lambda: SparseGradient([-1], [1.0]).to_dense((2,)), "index -1"),
        (lambda: trajectory(reference.Adam(), np.zeros(2), [np.zeros(3)]), "does not fit"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((ValueError, IndexError), match=message):
        make()
