"""Make the cells of a law into pytest parameters, and run and read the suite for them."""

import collections
import importlib
import random

import pytest

import optconform

FRAMEWORKS = {
    name: importlib.import_module(f"tests.laws.in_{name}")
    for name in ("arrays", "torch", "optax", "keras", "v1")
}
ORACLES = ("rule", "twin", "laws")
SEED = 0
# A whole run in TensorFlow or optax takes up to three minutes, which CI cannot spare.
SAMPLED = {"arrays": [], "torch": [pytest.mark.slow]}


def each(names, cells):
    """Parametrize a test over tuples of words, the first of which is a framework.

    The seed picks one cell for each framework and oracle. On plain arrays, which take a few
    seconds, that one always runs, and in PyTorch it is `slow`. The rest are `exhaustive`.
    """
    cells, strata = list(cells), collections.defaultdict(list)
    for cell in cells:
        strata[cell[0], next((word for word in cell if word in ORACLES), None)].append(cell)
    sample = [random.Random(f"{SEED} {names} {key}").choice(own) for key, own in strata.items()]

    def marks(cell):
        is_in_ci = cell in sample and cell[0] in SAMPLED
        return [pytest.mark.laws, *(SAMPLED[cell[0]] if is_in_ci else [pytest.mark.exhaustive])]

    parameters = [pytest.param(*cell, id="-".join(cell), marks=marks(cell)) for cell in cells]
    return pytest.mark.parametrize(names, parameters)


def options_for(framework, oracle):
    """The options with which this oracle judges a variant of the framework's `Momentum`."""
    twin = f"{FRAMEWORKS[framework].__name__}:Momentum"
    return {"rule": {"rule": "sgd"}, "twin": {"against": twin}, "laws": {"rule": "none"}}[oracle]


def checked(framework, oracle, optimizer, **options):
    """The report of a whole run."""
    return optconform.check(optimizer, **{**options_for(framework, oracle), **options})
