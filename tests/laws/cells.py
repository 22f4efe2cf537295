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

    The seed picks one cell for each framework and oracle. On plain arrays, which take a few
    seconds, that one always runs, and every fourth is `slow`. Elsewhere the picked one is `slow`.
    The rest are `exhaustive`. TensorFlow's two APIs share an adapter, so one is left `unsampled`.
    """
    cells, strata = list(cells), collections.defaultdict(list)
    for cell in cells:
        strata[cell[0], next((word for word in cell if word in ORACLES), None)].append(cell)
    sample = [random.Random(f"{SEED} {names} {key}").choice(own) for key, own in strata.items()]
    sample = [x for x in sample if x[0] != unsampled]
    sample = [x for x in sample if _SAMPLED_ORACLE.get(x[0], x[1]) == x[1] or x[1] not in ORACLES]
    on_arrays = [x for x in cells if x[0] == "arrays"]

    def marks(cell):
        if cell in sample and cell in on_arrays:
            return [pytest.mark.laws]
        is_in_ci = cell in sample or cell in on_arrays[::4]
        return [pytest.mark.laws, pytest.mark.slow if is_in_ci else pytest.mark.exhaustive]

    parameters = [pytest.param(*cell, id="-".join(cell), marks=marks(cell)) for cell in cells]
    return pytest.mark.parametrize(names, parameters)


def options_for(framework, oracle):
    """The options with which this oracle judges a variant of the framework's `Momentum`."""
    twin = f"{FRAMEWORKS[framework].__name__}:Momentum"
    return {"rule": {"rule": "sgd"}, "twin": {"against": twin}, "laws": {"rule": "none"}}[oracle]


def checked(framework, oracle, optimizer, **options):
    """The report of a whole run."""
    return optconform.check(optimizer, **{**options_for(framework, oracle), **options})
