"""`compare` on the user's model, on large weights, and on schedules that hide."""

import functools

import jax
import keras
import optax
import pytest
import torch

import optconform
from examples.recipes import own_model
from examples.recipes.own_model import by_name, by_rank

compare = functools.partial(optconform.compare, steps=24)


def sentences(found):
    return [cause.sentence for cause in found.differences]


def treatments(found):
    return {x.kind: tuple(map(str, x.treatments)) for x in found.weights}


def test_a_filter_that_misses_the_real_names_is_found_only_on_the_real_model():
    on_built_in = compare(by_rank, by_name)
    assert on_built_in.same
    assert "the built-in model's names only" in on_built_in.verdict
    found = compare(by_rank, by_name, model=own_model.make)
    assert sentences(found) == ["blocks.0.ln.weight and blocks.1.ln.weight decay in B and not in A"]
    assert treatments(found)["blocks.1.ln.weight"] == ("lr 2e-05, decay 0", "lr 2e-05, decay 0.1")
    assert compare(by_rank, by_rank, model=own_model.make).same


def test_a_recipe_sees_the_real_shapes_and_the_model_stays_as_it_was():
    def by_size(model, least):
        model["blocks"][1]["ln"].requires_grad_(False)
        large = [x for x in model.parameters() if x.numel() > least]
        return torch.optim.Adagrad(large, lr=0.1)

    model = own_model.make()
    before = {name: x.clone() for name, x in model.state_dict().items()}
    sides = [functools.partial(by_size, least=x) for x in (700, 701, 800)]
    assert compare(*sides[:2], model=model).same
    found = compare(*sides[1:], model=model)
    assert "B never moves blocks.0.ln.weight" in str(found)
    assert treatments(found)["blocks.1.ln.bias"] == ("not trained", "not trained")
    assert all(torch.equal(x, before[name]) for name, x in model.state_dict().items())
    assert all(x.requires_grad for x in model.parameters())


def test_one_layer_among_many_alike_is_told_apart():
    def slower_in(model, layer):
        named = model.named_parameters()
        return torch.optim.Adam([{"params": x, "lr": 0.1 / (1 + (layer in n))} for n, x in named])

    with torch.device("meta"):
        model = torch.nn.Sequential(*(torch.nn.Linear(9000, 9000, bias=False) for _ in range(3)))
    found = compare(*(functools.partial(slower_in, layer=x) for x in ("none", "2")), model=model)
    assert sentences(found) == ["B's learning rate for 2.weight is 0.5 times A's"]
    assert "243,000,000 numbers" in str(found)


@pytest.mark.parametrize(("dtype", "is_lost"), [(torch.bfloat16, True), (torch.float32, False)])
def test_weights_that_would_not_move_in_their_dtype_are_listed(dtype, is_lost):
    found = compare(by_rank, by_rank, model=own_model.make().to(dtype))
    assert ("would not move at A's largest learning rate" in str(found)) == is_lost


@pytest.mark.slow
def test_an_optax_tree():
    def recipe(params, rank):
        return optax.adamw(
            1e-3, weight_decay=0.1, mask=jax.tree.map(lambda x: x.ndim > rank, params)
        )

    tree = {"layers": [{"w": jax.numpy.ones((300, 200)), "scale": jax.numpy.ones(200)}] * 2}
    right, wrong = (functools.partial(recipe, rank=x) for x in (1, 0))
    assert compare(right, right, model=tree).same
    found = compare(right, wrong, model=tree)
    assert sentences(found) == ["layers/0/scale and layers/1/scale decay in B and not in A"]
    with pytest.raises(optconform.TargetError, match="two recipes of one framework"):
        compare(by_rank, right, model=own_model.make)


@pytest.mark.slow
def test_a_keras_model_is_frozen_and_spared_for_one_recipe_alone():
    def plain(model):
        return keras.optimizers.AdamW(weight_decay=0.1)

    def careful(model):
        model.layers[0].trainable, optimizer = False, plain(model)
        optimizer.exclude_from_weight_decay(var_list=[model.layers[1].bias])
        return optimizer

    layers = [keras.layers.Dense(200, name=name) for name in "ab"]
    model = keras.Sequential([keras.Input((300,)), *layers], name="net")
    assert sentences(compare(plain, careful, model=model)) == [
        "B never moves net/a/kernel and net/a/bias",
        "net/b/bias decays in A and not in B",
    ]
    assert len(model.trainable_weights) == 4
    assert compare(careful, careful, model=model).same


def test_state_that_differs_only_on_large_weights_is_a_difference():
    class RoundsLargeState(torch.optim.Adam):
        def step(self):
            super().step()
            for m in (x["exp_avg"] for x in self.state.values() if x["exp_avg"].numel() >= 4096):
                scale = m.abs().max() / 7
                m.copy_((m / scale).round() * scale)

    assert compare(RoundsLargeState, RoundsLargeState).same
    (sentence,) = sentences(compare(torch.optim.Adam, RoundsLargeState))
    assert sentence.startswith("the steps for the linear weight differ at a size of 128×128")


@pytest.mark.parametrize("sets_the_rate", [False, True])
def test_a_rate_that_is_set_before_each_step_is_a_schedule(sets_the_rate):
    def recipe(params):
        optimizer, calls = torch.optim.SGD(params, 0.1), []

        def before_step():
            calls.append(None)
            if sets_the_rate:
                optimizer.param_groups[0]["lr"] = 0.1 * min(1, 5000 / len(calls))

        return optconform.Recipe(optimizer, before_step=before_step)

    assert optconform.compare(recipe, recipe).same is (None if sets_the_rate else True)


@pytest.mark.parametrize("nesterov", [False, True])
@pytest.mark.parametrize("holds", [0, 60], ids=["warms_up", "holds_first"])
def test_a_rate_inside_the_momentum_is_reported_as_it_was_set(nesterov, holds):
    def recipe(peak, at):
        def rate(t):
            return jax.numpy.interp(
                t, jax.numpy.array([holds, at, 200]), jax.numpy.array([0.002, peak, 0])
            )

        return optax.chain(optax.scale_by_learning_rate(rate), optax.trace(0.9, nesterov))

    (sentence,) = sentences(compare(recipe(0.01, holds + 50), recipe(0.02, holds + 30), steps=200))
    assert "B's learning rate peaks at 0.02 and A's at 0.01" in sentence
    assert f"ends at step {holds + 31} and A's at step {holds + 51}" in sentence


def test_check_hands_a_function_the_model_that_compare_does():
    def recipe(model):
        groups = [{"params": model.lm_head.parameters()}, {"params": model.linear.parameters()}]
        # A case with more weights than the model has gets further layers after these.
        seen.add(tuple(name for name, _ in model.named_parameters())[:8])
        return torch.optim.SGD(groups, 0.1)

    seen = set()
    assert compare(recipe, recipe).same
    assert optconform.check(recipe, "none", select="checkpoint_resume").verdict == "consistent"
    assert len(seen) == 1


def test_check_sends_a_recipe_to_compare():
    def recipe(params):
        optimizer = torch.optim.SGD(params, 0.1)
        return optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 3)

    with pytest.raises(optconform.TargetError, match="optconform compare"):
        optconform.check(recipe)


def test_one_layer_that_is_frozen_late_is_told_apart():
    def freezing(model, layer):
        def before_step(step):
            for name, weight in model.named_parameters():
                weight.grad = None if step > 60 and layer in name else weight.grad.mul_(0.5)

        return optconform.Recipe(torch.optim.Adam(model.parameters()), before_step=before_step)

    model = torch.nn.Sequential(*(torch.nn.Linear(9, 9, bias=False) for _ in range(4)))
    never, late = (functools.partial(freezing, layer=x) for x in ("none", "2"))
    assert compare(never, never, model=model, steps=70).same
    found = compare(never, late, model=model, steps=70)
    assert [x.kind for x in found.weights if x.first_step] == ["2.weight"]


def test_a_rate_that_depends_on_the_shape_is_not_taken_from_a_stand_in():
    class ByWidth(torch.optim.SGD):
        def step(self):
            for weight in self.param_groups[0]["params"]:
                weight.grad /= len(weight)
            super().step()

    model = torch.nn.Linear(200, 200, bias=False)
    for width, same in [(200, None), (100, False)]:
        plain = functools.partial(torch.optim.SGD, lr=1 / width)
        found = compare(plain, functools.partial(ByWidth, lr=1.0), model=model)
        assert found.same is same
        assert "times A's" not in str(found)


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ({"dampening": 0.5}, "B's dampening is 0.5 and A's 0"),
        ({"decay": -0.1}, "B's weight decay is -0.1 and A's 0.1"),
        ({"decay": 10.0}, "B's weight decay is 10 and A's 0.1"),
    ],
)
def test_only_the_true_cause_is_named(change, sentence):
    def recipe(params, dampening=0.0, decay=0.1):
        if "dampening" in change:
            return torch.optim.SGD(params, 0.01, 0.9, dampening)
        return torch.optim.AdamW([{"params": params, "weight_decay": decay}], 0.01)

    assert sentences(compare(recipe, recipe, against_arguments=change)) == [sentence]
