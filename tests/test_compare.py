"""`compare` on bare optimizers. tests/test_moves.py has the known answers across frameworks."""

import json

import keras
import pytest
import torch

import optconform
from tests.commands import ARRAYS
from tests.ports import arrays


def names(differences):
    return {each.name: (each.a, each.b) for each in differences}


@pytest.mark.slow
def test_optimizers_without_a_rule_are_compared_by_their_arguments():
    def quintic(lr=0.1, power=5):
        return arrays.Cubic(lr, power)

    found = optconform.compare(arrays.Cubic, quintic)
    assert (found.rules, found.match) == ([None, None], "quintic(lr=0.1, power=3)")
    assert names(found.defaults) == {"power": (3, 5)}
    assert optconform.compare(arrays.Cubic, quintic, arguments={"power": 7}).same


def descent(moves=lambda x: True, dtypes=("float32", "float64"), rounds_to=float):
    def make(lr=0.001):
        def step(weights, gradients):
            assert weights[0].dtype in dtypes
            return [(x - lr * g * moves(x)).astype(rounds_to) for x, g in zip(weights, gradients)]

        return step

    return make


@pytest.mark.parametrize(
    ("moves", "kind"),
    [
        (lambda x: x.ndim > 1, "vector"),
        (lambda x: x.ndim < 3, "kernel"),
        (lambda x: min(x.shape) < 128, "large matrix"),
    ],
)
def test_each_kind_of_weight_is_judged_by_itself(moves, kind):
    found = optconform.compare(descent(), descent(moves))
    assert not found.same
    assert [each.kind for each in found.weights if each.equal_settings > 0.99] == [kind]


@pytest.mark.parametrize("narrow", [descent(dtypes=["float32"]), descent(rounds_to="float32")])
def test_equal_formulas_are_the_same_though_one_has_no_float64(narrow):
    assert optconform.compare(descent(), narrow).same
    assert not optconform.compare(descent(moves=lambda x: 1.001), narrow).same


def test_a_weight_that_one_refuses_is_named_in_the_verdict():
    found = optconform.compare(descent(), descent(moves=lambda x: [1, 1, 1][x.ndim]))
    assert found.same
    assert str(found).endswith("(not tried on a kernel)")


def clipped_descent(learning_rate=0.1, global_clipnorm=None):
    def step(weights, gradients):
        norm = sum((g * g).sum() for g in gradients) ** 0.5
        rate = learning_rate * min(1, (global_clipnorm or norm) / norm)
        return [x - rate * g for x, g in zip(weights, gradients)]

    return step


@pytest.mark.parametrize(
    ("a", "limit", "same"), [(keras.optimizers.SGD, 200.0, False), (clipped_descent, 1e9, None)]
)
def test_a_setting_that_b_lacks_is_named_and_never_the_same(a, limit, same):
    found = optconform.compare(
        a,
        torch.optim.SGD,
        arguments={"learning_rate": 0.1, "global_clipnorm": limit},
    )
    assert (found.same, found.match) == (same, None)
    assert f"B has nothing like global_clipnorm={limit}" in str(found)


@pytest.mark.parametrize(
    ("b", "options", "code", "text"),
    [
        ("ScaledAdam", ["--arg=eps=0.5"], 0, "ScaledAdam(lr=0.001, eps=0.5)"),
        ("HatAdam", [], 1, "No constant setting"),
        ("HatAdam", ["--arg=epsilon=1"], 2, "has no argument epsilon"),
        ("Unbuildable", [], 2, "no licence key"),
    ],
)
def test_the_command(run, tmp_path, b, options, code, text):
    (tmp_path / "c.json").write_text('{"same": true}')
    result = run(
        "optconform", "compare", f"{ARRAYS}:Adam", f"{ARRAYS}:{b}", "--json=c.json", *options
    )
    assert (result.returncode, text in result.text) == (code, True), result.text
    assert json.loads((tmp_path / "c.json").read_text())["same"] is [True, False, None][code]
