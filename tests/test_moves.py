"""Recipes and optimizers that are moved between frameworks. tox's `moves` runs all of these."""

from functools import partial

import jax
import keras
import optax
import pytest
import torch

import optconform
from benchmarks import moves
from tests import manual
from tests.commands import ROOT
from tests.ports.recipes import STEPS, TWINS, in_keras, in_optax, in_torch, sentences
from tests.test_compare import names

each_framework = pytest.mark.parametrize("moved", [in_optax, in_keras])


def test_the_right_twin_in_optax_is_the_same():
    assert optconform.compare(in_torch, in_optax, steps=STEPS).same


@each_framework
@pytest.mark.parametrize(("mistake", "sentence"), TWINS, ids=str)
@pytest.mark.slow
def test_each_wrong_twin_gets_its_own_sentence(moved, mistake, sentence):
    (found,) = sentences(in_torch, partial(moved, **mistake))
    assert found.startswith(sentence)


@pytest.mark.parametrize("make", [optax.adam, optax.inject_hyperparams(optax.adam)])
@pytest.mark.slow
def test_an_object_with_a_schedule_needs_the_planned_length(make):
    late_drop = make(optax.piecewise_constant_schedule(1e-3, {5000: 0.1}))
    assert optconform.compare(optax.adam(1e-3), late_drop).same is None


@pytest.mark.slow
def test_an_optimizer_gets_a_loss_if_it_needs_one_and_a_schedule_does_not():
    def on_plateau(params):
        return optax.chain(optax.sgd(0.1), optax.contrib.reduce_on_plateau())

    assert optconform.compare(optax.polyak_sgd, optax.polyak_sgd).same
    assert (
        optconform.compare(optax.polyak_sgd, partial(optax.polyak_sgd, scaling=0.5)).same is False
    )
    with pytest.raises(optconform.TargetError, match="'value'"):
        optconform.compare(on_plateau, on_plateau, steps=100)


@pytest.mark.slow
def test_muon_for_matrices_goes_with_adamw_for_the_rest():
    def in_pytorch(model):
        others = [x for x in model.parameters() if x is not model.linear.weight]
        return torch.optim.Muon([model.linear.weight], 0.02), torch.optim.AdamW(others)

    def in_jax(params, hidden=("dense",)):
        def label(path, weight):
            return "muon" if path[0].key in hidden and weight.ndim == 2 else "adamw"

        parts = {
            "muon": optax.contrib.muon(0.02, weight_decay=0.1),
            "adamw": optax.adamw(1e-3, weight_decay=0.01),
        }
        return optax.multi_transform(parts, jax.tree.map_with_path(label, params))

    assert optconform.compare(in_pytorch, in_jax, steps=STEPS).same
    (found,) = sentences(in_pytorch, partial(in_jax, hidden=("dense", "lm_head")))
    assert found.startswith("the optimizers for the head differ")


@pytest.mark.exhaustive
def test_the_known_answers_are_those_of_real_runs():
    pytest.importorskip("transformers")
    assert moves.answers() in (ROOT / "docs" / "comparing.md").read_text("utf-8")


@pytest.mark.exhaustive
def test_the_benchmark_of_long_runs(monkeypatch):
    monkeypatch.setattr(moves, "LENGTHS", [100])
    rows = [row.split(" | ")[:2] for row in moves.cost().splitlines()[2:]]
    assert rows == [["| optax", "100"], ["| keras", "100"]]


@pytest.mark.slow
def test_kerass_adam_needs_a_moving_epsilon_in_torch():
    found = optconform.compare(keras.optimizers.Adam, torch.optim.Adam)
    assert (found.same, found.match) == (False, None)
    assert found.equal_settings["small"] == pytest.approx(0.33, abs=0.05)
    assert found.equal_settings["large"] < 1e-4
    assert names(found.variants)["epsilon_style"] == ("hat", "paper")
    assert names(found.defaults) == {"epsilon": (1e-7, 1e-8)}
    assert "ε/√(1−β2^t)" in found.remedy[0]
    assert "That was run" in found.remedy[0]


@pytest.mark.slow
def test_a_match_may_take_a_flag_and_a_variant_may_show_only_later():
    found = optconform.compare(torch.optim.AdamW, torch.optim.Adam, arguments={"betas": (0.5, 0.9)})
    assert (
        found.match == "Adam(params, lr=0.001, betas=(0.5, 0.9), weight_decay=0.01, "
        "decoupled_weight_decay=True)"
    )
    found = optconform.compare(
        keras.optimizers.SGD, torch.optim.SGD, arguments={"learning_rate": 0.1, "momentum": 0.9}
    )
    assert found.same
    assert "velocity  step  shows once the learning rate changes" in str(found)


@pytest.mark.parametrize("page", manual.pages_for("moves"), ids=lambda page: page.name)
@pytest.mark.exhaustive
def test_the_manuals_commands_for_several_frameworks(page, tmp_path):
    manual.run_page(page, tmp_path, "moves")
