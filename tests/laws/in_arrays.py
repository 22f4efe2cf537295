"""The part of plain NumPy arrays in the laws. Its stock optimizers are the suite's own rules."""

import dataclasses
import inspect

import numpy as np

from optconform import reference
from optconform.reference.fields import hyperparameters_of, own_options_of
from optconform.reference.options import OPTIONS, with_options
from optconform.spelling import Spelling, parameters_of
from tests.laws.flaws import LARGE, WRONG_ONCE_RESUMED, Flaw

RULES = {
    name.lower(): rule
    for name, rule in vars(reference).items()
    if isinstance(rule, type) and reference.Rule in rule.__mro__[1:]
}
VALUES = ("float16", "nesterov", "large", "late", "resumed")


class OnArrays:
    """Steps by a rule in float64, and rounds the weights to their dtype."""

    def __init__(self, rule):
        self.rule, self.states = rule, {}

    def step(self, weights, gradients):
        return list(map(self.move, range(len(weights)), weights, gradients))

    def move(self, i, x, g):
        moved, self.states[i] = self.rule.step(x, g, self.states.get(i) or self.rule.init(x))
        return moved

    def save(self):
        return self.states

    def load(self, states):
        self.states = states


def arguments_for(rule, like):
    """The arguments that select a rule in the optimizer `like`, where its defaults leave it."""
    offered, spelling = parameters_of(like), Spelling.of(rule, like)
    arguments = {name: x for name, x in rule.switches.items() if name in offered}
    for field, spec in hyperparameters_of(rule).items():
        for holder in spelling.holders(field)[:1]:
            held = holder.read(offered[holder.name].default)
            # None leaves the number to the optimizer, which no rule models.
            if held[field] is None and not spec.optional:
                value = max(getattr(rule, field), 1e-6)
                arguments[holder.name] = holder.write({**held, field: value})
    return arguments


def on_arrays(rule, like=None, variants=()):
    """Write a rule on plain arrays, with the arguments and defaults of the optimizer `like`."""
    like = like or rule
    offered = parameters_of(like)

    def is_needed(option):
        is_on = option.name in offered and offered[option.name].default is True
        return is_on or (option.name == "weight_decay" and "decay_style" in variants)

    usual = with_options(rule(), list(filter(is_needed, OPTIONS)))
    fields = {*hyperparameters_of(usual), *own_options_of(usual)} - {"lr_multiplier"}
    spelling = Spelling.of(usual, like)
    holders = {x.name: x for field in sorted(fields) for x in spelling.holders(field)[:1]}
    chosen = {name: x for name, x in dict(variants).items() if hasattr(usual, name)}

    def build(**arguments):
        values = {}
        for name, holder in holders.items():
            values.update(holder.read(arguments.get(name, offered[name].default)))
        # An option that is None is off.
        values = {name: x or 0.0 if name == "weight_decay" else x for name, x in values.items()}
        values = {name: x for name, x in values.items() if x is not None}
        return OnArrays(dataclasses.replace(usual, **chosen, **values))

    keywords = [offered[name].replace(kind=inspect.Parameter.KEYWORD_ONLY) for name in holders]
    build.__signature__, build.__name__ = inspect.Signature(keywords), rule.__name__
    return build


STOCK = {rule.__name__: on_arrays(rule) for rule in RULES.values()}


class Momentum:
    flaw = Flaw()

    def __init__(self, lr=0.01, momentum=0.9, nesterov=False, note=""):
        self.lr, self.momentum, self.nesterov = lr, momentum, nesterov
        self.count, self.velocities, self.is_loaded = 0, {}, False

    def step(self, weights, gradients):
        self.count += 1
        return list(map(self.move, range(len(weights)), weights, gradients))

    def move(self, i, x, g):
        velocity = self.velocities[i] = self.momentum * self.velocities.get(i, 0) + g
        step = self.lr * (g + self.momentum * velocity if self.nesterov else velocity)
        strikes = self.flaw.strikes(
            float16=lambda: x.dtype == np.float16,
            nesterov=lambda: self.nesterov,
            large=lambda: x.size > LARGE,
            late=lambda: self.count > self.flaw.late,
            resumed=lambda: self.is_loaded,
        )
        return x - (self.flaw.share * step if strikes else step)

    def save(self):
        return self.count, self.velocities

    def load(self, state):
        (self.count, self.velocities), self.is_loaded = state, True


def flawed(its_flaw):
    class Flawed(Momentum):
        flaw = its_flaw

    return Flawed


Faulty = flawed(WRONG_ONCE_RESUMED)
