"""Pairwise rows, and how options compose with a rule."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest

from optconform import reference
from optconform.reference.mistakes import MISTAKES
from optconform.reference.options import OPTIONS, with_options
from optconform.runner.plan import pairwise


def test_a_few_rows_hold_every_pair_that_is_allowed():
    factors = {"a": range(4), "b": range(3), "c": range(8), "d": (0, 1), "e": (0, 1)}
    rows = pairwise(factors, allowed=lambda row: not (row.get("d") and row.get("e")))
    for first, second in itertools.combinations(factors, 2):
        wanted = set(itertools.product(factors[first], factors[second]))
        wanted -= {(1, 1)} if first == "d" else set()
        assert {(row[first], row[second]) for row in rows} == wanted
    assert len(rows) < 40


class Descent(reference.Rule):
    def update(self, x, g, t):
        return (x - self.learning_rate * g,)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["maximize"], [4, -3]),
        (["weight_decay"], [-2.25, 4.75]),
        (["clipvalue"], [0.625, 1.375]),
        (["clipnorm"], [0.25, 2]),
        (["gradient_accumulation_steps"], [1, 1]),
        (["loss_scale_factor"], [0.25, 2]),
        (["loss_scale_factor", "clipvalue"], [0.625, 1.375]),
        (["maximize", "clipvalue", "weight_decay"], [1.125, 0.375]),
    ],
)
def test_options_compose_with_a_users_rule(names, expected):
    rule = with_options(Descent(learning_rate=1.0), [o for o in OPTIONS if o.name in names])
    x, _ = rule.step(np.ones(2), np.array([3.0, -4.0]), rule.init(np.ones(2)))
    assert x == pytest.approx(expected)


def test_a_users_rule_keeps_its_own_names_and_first_slots_under_options():
    @dataclass(frozen=True)
    class Fading(reference.Rule):
        slots = ("total",)
        decay: float = 0.5

        def initial_slots(self, shape):
            return (np.ones(shape),)

        def update(self, x, g, t, total):
            return x - total * g, self.decay * total

    names = ("weight_decay", "gradient_accumulation_steps")
    rule = with_options(Fading(learning_rate=1.0), [o for o in OPTIONS if o.name in names])
    x, state = 4.0, rule.init(4.0)
    for gradient in (1.0, 3.0):
        x, state = rule.step(x, gradient, state)
    assert (x, state.slots["total"]) == (1, 0.5)


def test_a_mistake_is_made_below_the_options():
    rule = with_options(reference.AMSGrad(), OPTIONS)
    for mistake in MISTAKES:
        if isinstance(rule, mistake.of):
            mistaken = mistake.made_in(rule, ["x"])
            x, state = 1.0, mistaken.init(1.0)
            for gradient in (1.0, 2.0):
                x, state = mistaken.step(x, gradient, state)
            assert np.isfinite(x)
