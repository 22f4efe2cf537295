"""Rules against their papers in 50 digits, written in other algebra and with none of their code.

Each paper is a function of the first weights and the gradients, as arrays of mpmath's numbers. It
yields the weights after each step, and the weights for evaluation too if those differ.
"""

import mpmath
import numpy as np
import pytest
from mpmath import mpf

from optconform import reference
from optconform.reference.fields import with_values
from optconform.reference.options import CAUTIOUS, LOOKAHEAD, with_options

LR, B1, B2, B3, EPS, DECAY, L1, L2 = map(mpf, (0.3, 0.9, 0.8, 0.95, 0.01, 0.05, 0.2, 0.4))
ADAM = {"beta1": 0.9, "beta2": 0.8, "epsilon": 0.01}
PENALTIES = {"l1": 0.2, "l2": 0.4}
sign, sqrt, cbrt = (np.frompyfunc(f, 1, 1) for f in (mpmath.sign, mpmath.sqrt, mpmath.cbrt))


def argmin(curvature, slope, l1):
    """Of curvature·x²/2 + slope·x + l1·|x|, by trying its three pieces."""

    def one(a, b, c):
        return min([0, (c - b) / a, (-c - b) / a], key=lambda x: a * x * x / 2 + b * x + c * abs(x))

    return np.frompyfunc(one, 3, 1)(curvature, slope, l1)


def debiased_mean(values, beta):
    """A weighted mean of the whole history."""
    weights = [beta**age for age in range(len(values))][::-1]
    return sum(value * weight for value, weight in zip(values, weights)) / sum(weights)


def histories(gradients):
    return (gradients[:t] for t in range(1, len(gradients) + 1))


def proximal_descent(x, gradients):
    for g in gradients:
        x = argmin(1 / LR + L2, g - x / LR, L1)
        yield x


def proximal_adagrad(x, gradients):
    for seen in histories(gradients):
        metric = sqrt(mpf(0.1) + sum(seen**2)) / LR
        x = argmin(metric + L2, seen[-1] - metric * x, L1)
        yield x


def dual_averaging(x, gradients):
    for seen in histories(gradients):
        t = len(seen)
        yield argmin(sqrt(mpf(0.1) + sum(seen**2)) / (LR * t) + L2, sum(seen) / t, L1)


def ftrl(x, gradients):
    """Minimise all losses so far, each with a bowl around the weights at which it was met."""
    slope, inverse_rate = 0, mpf(0.1) ** mpf(0.4) / LR
    for seen in histories(gradients):
        now = (mpf(0.1) + sum(seen**2)) ** mpf(0.4) / LR
        slope, inverse_rate = slope + seen[-1] + x * (2 * DECAY - now + inverse_rate), now
        x = argmin(now + mpf(0.7) / LR + L2, slope, L1)
        yield x


def asgd(x, gradients):
    visited = []
    for done, g in enumerate(gradients):
        x = x - (g + x * DECAY) * LR * (1 + DECAY * LR * done) ** mpf(-0.75)
        visited.append(x)
        # With t0 = 3, the average starts from the fifth weights.
        yield x, sum(visited[4:]) / len(visited[4:]) if done > 4 else x


def rprop(on_flip):
    def element(x, gradients):
        size, last, move = LR, 0, 0
        for g in gradients:
            flips = g * last < 0
            if g * last:
                size = max(size / 2, mpf(0.05)) if flips else min(size * mpf(1.2), mpf(0.4))
            holds = flips and on_flip != "step"
            move = -move * (on_flip == "revert") if holds else -mpmath.sign(g) * size
            x, last = x + move, 0 if holds else g
            yield x

    return lambda x, gradients: map(np.array, zip(*map(element, x, gradients.T)))


def schedule_free(y, gradients):
    z, zs, weights = y, [], []
    for seen in histories(gradients):
        rate = LR * min(1, mpf(len(seen)) / 4)
        z = z - (seen[-1] / (sqrt(debiased_mean(seen**2, B2)) + EPS) + y * DECAY) * rate
        zs, weights = [*zs, z], [*weights, rate**2 * mpmath.sqrt(len(seen))]
        x = sum(z * weight for z, weight in zip(zs, weights)) / sum(weights)
        y = z + (x - z) * B1
        yield y, x


def lars(x, gradients):
    velocity = 0
    for g in gradients:
        local_rate = mpf(0.2) / (mpmath.norm(g) / mpmath.norm(x) + DECAY)
        velocity = velocity * B1 + (g + x * DECAY) * LR * local_rate
        x = x - velocity
        yield x


def yogi(x, gradients):
    v = np.full(len(x), mpf(1e-6))
    for seen in histories(gradients):
        square = seen[-1] ** 2
        v = v + np.where(square > v, square, -square) * (1 - B2)
        x = x - debiased_mean(seen, B1) * LR / (sqrt(v / (1 - B2 ** len(seen))) + EPS)
        yield x


def novograd(x, gradients):
    m, v = 0, mpmath.norm(gradients[0]) ** 2
    for g in gradients:
        v += (mpmath.norm(g) ** 2 - v) * (1 - B2)
        m = m * B1 + g / (mpmath.sqrt(v) + EPS) + x * DECAY
        x = x - m * LR
        yield x


def adan(x, gradients):
    for seen in histories(gradients):
        changes = np.diff(seen, axis=0, prepend=seen[:1])
        ahead = debiased_mean(seen, B1) + debiased_mean(changes, B2) * B2
        root = sqrt(debiased_mean((seen + changes * B2) ** 2, B3)) + EPS
        x = argmin(1 / LR + DECAY, ahead / root - x / LR, 0)
        yield x


def ademamix(x, gradients):
    slow, half_lives = 0, [mpmath.log(0.5, beta) for beta in (B1, B3)]
    for seen in histories(gradients):
        share = min(1, mpf(len(seen)) / 9)
        beta3 = mpf(0.5) ** (1 / (half_lives[0] + share * (half_lives[1] - half_lives[0])))
        slow = seen[-1] + (slow - seen[-1]) * beta3
        mixed = debiased_mean(seen, B1) + slow * 5 * min(1, mpf(len(seen)) / 6)
        x = x - mixed * LR / (sqrt(debiased_mean(seen**2, B2)) + EPS)
        yield x


def adopt(x, gradients):
    m, v = 0, gradients[0] ** 2
    yield x
    for t, g in enumerate(gradients[1:], 1):
        limit = mpmath.root(t, 4)
        m = m + (np.clip(g / np.maximum(sqrt(v), EPS), -limit, limit) - m) * (1 - B1)
        x, v = x - m * LR, v + (g**2 - v) * (1 - B2)
        yield x


def madgrad(x, gradients):
    first = x
    for seen in histories(gradients):
        weights = np.array([[LR * mpmath.sqrt(k + 1)] for k in range(len(seen))])
        z = first - sum(weights * seen) / (cbrt(sum(weights * seen**2)) + EPS)
        x = x + (z - x) * (1 - B1)
        yield x


def cautious_adam(x, gradients):
    for seen in histories(gradients):
        u = debiased_mean(seen, B1) / (sqrt(debiased_mean(seen**2, B2)) + EPS)
        agrees = sign(u) == sign(seen[-1])
        x = x - np.where(agrees, u, 0) * LR * len(x) / max(int(sum(agrees)), 1)
        yield x


def sgd_with_lookahead(slow, gradients):
    for first in range(0, len(gradients), 4):
        fast = [slow - sum(seen) * LR for seen in histories(gradients[first : first + 4])]
        slow = (5 * slow + 3 * fast[-1]) / 8
        yield from [*fast[:-1], slow]


def made(name, **fields):
    return getattr(reference, name)(learning_rate=0.3, **fields)


FTRL = {"power": 0.4, "l2_shrinkage": 0.05, "beta": 0.7, "l2_factor": 1}
PAPERS = [
    (made("ProximalGradientDescent", **PENALTIES), proximal_descent),
    (made("ProximalAdagrad", **PENALTIES), proximal_adagrad),
    (made("AdagradDA", **PENALTIES), dual_averaging),
    (made("FTRL", **PENALTIES, **FTRL), ftrl),
    (made("ASGD", lambd=0.05, t0=3.0), asgd),
    *(
        (made("Rprop", step_size1=0.05, step_size2=0.4, on_flip=way), rprop(way))
        for way in ("skip", "revert", "step")
    ),
    (made("ScheduleFreeAdamW", **ADAM, weight_decay=0.05, warmup_steps=4, r=0.5), schedule_free),
    (made("LARS", momentum=0.9, trust_coefficient=0.2, weight_decay=0.05), lars),
    (made("Yogi", **ADAM), yogi),
    (made("NovoGrad", **ADAM, weight_decay=0.05), novograd),
    (made("Adan", **ADAM, beta3=0.95, weight_decay=0.05), adan),
    (made("AdEMAMix", **ADAM, beta3=0.95, alpha_warmup=6, beta3_warmup=9), ademamix),
    (made("ADOPT", **ADAM), adopt),
    (made("MADGRAD", epsilon=0.01, rate_offset="none"), madgrad),
    (with_options(made("Adam", **ADAM), [CAUTIOUS]), cautious_adam),
    (with_options(made("SGD"), [LOOKAHEAD]), sgd_with_lookahead),
]


def gap(rule, paper):
    """The largest distance of the rule's weights from the paper's, over 24 steps."""
    random = np.random.RandomState(0)
    x, gradients = random.normal(size=6), random.normal(size=(24, 6)) * np.geomspace(2, 1e-3, 6)
    exactly, state, gaps = np.frompyfunc(mpf, 1, 1), rule.init(x), []
    with mpmath.workdps(50):
        for g, theirs in zip(gradients, paper(exactly(x), exactly(gradients)), strict=True):
            x, state = rule.step(x, g, state)
            gaps.append(np.abs([x, rule.evaluated(x, state)] - np.array(theirs, float)))
    return np.max(gaps)


@pytest.mark.parametrize(("rule", "paper"), PAPERS, ids=[paper.__name__ for _, paper in PAPERS])
def test_a_rule_is_its_paper_and_not_at_a_slightly_other_rate(rule, paper):
    assert gap(rule, paper) < 1e-12
    assert gap(with_values(rule, learning_rate=0.3 + 1e-8), paper) > 1e-10
