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
# A whole run in TensorFlow or optax takes a minute or more, so CI samples only one oracle there.
_SAMPLED_ORACLE = {"keras": "rule", "v1": "laws", "optax": "rule"}


def each(names, cells, unsampled="keras"):
    """Parametrize a test over tuples of words, the first of which is a framework.

    The seed picks one cell for each framework and oracle. On plain arrays, which take a second or
    two, that one always runs and the rest are `slow`. Elsewhere it is `slow`, and the rest are
    `exhaustive`. TensorFlow's two APIs share an adapter, so one of them is left `unsampled`.
    """
    cells, strata = list(cells), collections.defaultdict(list)
    for cell in cells:
        strata[cell[0], next((word for word in cell if word in ORACLES), None)].append(cell)
    sample = [random.Random(f"{SEED} {names} {key}").choice(own) for key, own in strata.items()]
    sample = [x for x in sample if x[0] != unsampled]
    sample = [x for x in sample if _SAMPLED_ORACLE.get(x[0], x[1]) == x[1] or x[1] not in ORACLES]
    tiers, parameters = [[], [pytest.mark.slow], [pytest.mark.exhaustive]], []
    for cell in cells:
        marks = [pytest.mark.laws, *tiers[(cell[0] != "arrays") + (cell not in sample)]]
        parameters.append(pytest.param(*cell, id="-".join(cell), marks=marks))
    return pytest.mark.parametrize(names, parameters)


def options_for(framework, oracle):
    """The options with which this oracle judges a variant of the framework's `Momentum`."""
    twin = f"{FRAMEWORKS[framework].__name__}:Momentum"
    return {"rule": {"rule": "sgd"}, "twin": {"against": twin}, "laws": {"rule": "none"}}[oracle]


def checked(framework, oracle, optimizer, **options):
    """The report of a whole run."""
    return optconform.check(optimizer, **{**options_for(framework, oracle), **options})
