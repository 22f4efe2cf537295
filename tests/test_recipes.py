"""`compare` on whole recipes. tests/test_moves.py has those across frameworks."""

import argparse
import html
import json
from functools import partial

import keras
import pytest
import tf_keras
import torch
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim.lr_scheduler import CosineAnnealingLR, LambdaLR, MultiStepLR, ReduceLROnPlateau

import optconform
from optconform import Recipe, TargetError
from optconform._cli.tools import count
from tests import commands
from tests.ports.recipes import STEPS, TWINS, in_keras, in_torch, sentences


@pytest.mark.parametrize(
    ("mistake", "sentence"),
    commands.slow_but(
        [
            *TWINS,
            ({"lag": -1}, "B's learning rate is one step ahead"),
            ({"lr": 6e-4}, "B's learning rate is 2 times A's"),
            ({"betas": (0.9, 0.95)}, "B's beta2 is 0.95 and A's 0.999"),
            ({"eps": 1e-6}, "B's epsilon is 1e-06 and A's 1e-08"),
            ({"limit": float("inf")}, "A clips the global norm at 1, and B does not"),
            (
                {"weight_decay": 0.1001},
                "B's weight decay for the embedding, the convolution kernel",
            ),
        ],
        0,
        2,
    ),
    ids=str,
)
def test_each_wrong_twin_gets_its_own_sentence(mistake, sentence):
    (found,) = sentences(in_torch, partial(in_torch, **mistake))
    assert found.startswith(sentence)


def test_the_right_twin_in_keras_is_the_same():
    given = in_keras()
    found = optconform.compare(in_torch, given, steps=STEPS)
    assert (found.same, found.steps) == (True, STEPS)
    assert "B adds epsilon before the bias correction" in found.notes[0]
    assert not given.built


def test_keras_2_plays_a_recipe_too():
    def in_keras_2():
        schedule = tf_keras.optimizers.schedules.CosineDecay(0.1, 50)
        return tf_keras.optimizers.SGD(schedule, jit_compile=False)

    def cosine(params):
        optimizer = torch.optim.SGD(params, 0.1)
        return optimizer, CosineAnnealingLR(optimizer, 50)

    assert optconform.compare(cosine, in_keras_2, steps=50).same


def scheduled(params, odd_step=None):
    optimizer = torch.optim.Adam(params)
    return optimizer, LambdaLR(optimizer, lambda done: 1.01 if done + 1 == odd_step else 1)


def test_one_step_that_differs_is_a_difference():
    (found,) = optconform.compare(
        scheduled, partial(scheduled, odd_step=277), steps=300
    ).differences
    assert found.first_step == 277
    assert found.sentence.startswith("the learning rates differ at step 277 alone")


def test_a_scheduler_gets_no_all_clear_without_the_planned_length():
    found = optconform.compare(scheduled, partial(scheduled, odd_step=5000))
    assert found.same is None
    assert "pass --steps" in str(found)


def test_a_recipe_without_a_schedule_needs_no_length():
    def plain(named_parameters):
        return torch.optim.SGD(named_parameters, 0.1)

    found = optconform.compare(plain, keras.optimizers.SGD(0.1))
    assert found.verdict == "the same steps, over 1,000 steps, on the built-in model's names only"


def clipped(model, clip=clip_grad_norm_, is_frozen=False, splits=False, every=1):
    model.embedding.requires_grad_(not is_frozen)
    weights = list(model.parameters())

    def before_step(done):
        for group in [weights[:3], weights[3:]] if splits else [weights]:
            clip(group, 1.0)
        if (done + 1) % every:
            model.zero_grad()

    return Recipe(torch.optim.AdamW(weights), before_step=before_step)


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ({"splits": True}, ["B clips each group's norm at 1 and A the global norm at 1"]),
        ({"clip": clip_grad_value_}, ["B clips each element at 1 and A the global norm at 1"]),
        ({"every": 4}, ["B moves the weights once in 4 steps and A at each step"]),
        (
            {"is_frozen": True},
            [
                "B never moves the embedding",
                "A counts the embedding in the norm that it clips, and B does not",
            ],
        ),
    ],
)
@pytest.mark.slow
def test_what_happens_before_the_step_is_named(mistake, expected):
    assert sentences(clipped, partial(clipped, **mistake), 60) == expected


def heavy_ball(params, drop=50, **options):
    optimizer = torch.optim.SGD(params, 0.1, **{"momentum": 0.9, "weight_decay": 1e-4, **options})
    return optimizer, MultiStepLR(optimizer, [drop])


@pytest.mark.parametrize(
    ("mistake", "sentence"),
    [
        ({"momentum": 0.8}, "B's momentum is 0.8 and A's 0.9"),
        ({"nesterov": True}, "B's momentum is Nesterov's, and A's is not"),
        ({"weight_decay": 5e-4}, "B's weight decay is 0.0005 and A's 0.0001"),
        ({"drop": 51}, "B's learning rate is one step behind"),
    ],
)
def test_sgd_is_explained_in_its_own_terms(mistake, sentence):
    assert sentences(heavy_ball, partial(heavy_ball, **mistake), 100) == [sentence]


def test_muons_noise_does_not_hide_its_rate():
    def with_muon(model, rate=0.02):
        others = [x for x in model.parameters() if x is not model.linear.weight]
        optimizers = [torch.optim.Muon([model.linear.weight], rate), torch.optim.AdamW(others)]
        return Recipe(optimizers, [CosineAnnealingLR(each, 60) for each in optimizers])

    assert sentences(with_muon, partial(with_muon, rate=0.022), 60) == [
        "B's learning rate for the linear weight is 1.1 times A's"
    ]


def test_an_optimizer_may_give_a_weight_new_memory():
    class Rebinding(torch.optim.SGD):
        def step(self):
            for weight in self.param_groups[0]["params"]:
                weight.data = weight.data - self.defaults["lr"] * weight.grad

    assert optconform.compare(torch.optim.SGD, Rebinding, steps=20).same


def test_a_decay_factor_in_float32_is_no_difference():
    class NarrowFactor(torch.optim.AdamW):
        def step(self):
            (group,) = self.param_groups
            for weight in group["params"]:
                weight.data *= torch.tensor(1 - 0.01 * group["lr"], dtype=torch.float32)
            super().step()

    def cosine(params, cls=torch.optim.AdamW, decay=0.01):
        optimizer = cls(params, weight_decay=decay)
        return optimizer, CosineAnnealingLR(optimizer, 100)

    assert sentences(cosine, partial(cosine, cls=NarrowFactor, decay=0), 100) == []


def test_a_warm_up_that_starts_again_on_resume_is_found():
    class WarmUp:
        def __init__(self, optimizer):
            self.optimizer, self.done = optimizer, 0
            self.step()

        def step(self):
            self.done += 1
            self.optimizer.param_groups[0]["lr"] = 1e-3 * min(1, self.done / 50)

    def forgetful(params):
        optimizer = torch.optim.Adam(params)
        return optimizer, WarmUp(optimizer)

    found = optconform.compare(forgetful, forgetful, steps=100)
    assert (found.same, found.differences) == (False, [])
    assert (
        found.resume_faults[1].sentence
        == "B's warm-up starts again when it is resumed after step 7"
    )


def on_plateau(params):
    optimizer = torch.optim.Adam(params)
    return optimizer, ReduceLROnPlateau(optimizer)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (on_plateau, "needs `metrics`"),
        (lambda model: None, "expected an optimizer"),
        (lambda model, config: None, "requires config"),
        (lambda model: model.blocks, "no attribute 'blocks'"),
        (torch.optim.Adam([torch.zeros(2)]), "holds other weights"),
    ],
)
def test_what_cannot_be_played_is_an_error_that_names_the_cause(recipe, message):
    with pytest.raises(TargetError, match=message):
        optconform.compare(scheduled, recipe, steps=10)


def test_steps_read_as_people_type_them():
    assert set(map(count, ["100000", "100,000", "100_000", "1e5", "100k", " 0.1M"])) == {100_000}
    for text in ("0", "2.5", "100.000"):
        with pytest.raises(argparse.ArgumentTypeError, match="whole number"):
            count(text)


def test_the_command_writes_the_same_facts_as_json_and_html(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tests.ports.recipes import in_torch\n"
        "def a(model, label=''): return in_torch(model)\n"
        "def b(model): return in_torch(model, decays_biases=True)\n"
    )
    outputs = ["--json=out.json", "--html=out.html", "--arg=label=<script>"]
    command = ["optconform", "compare", "mine.py:a", "mine.py:b", "--steps=60", *outputs]
    result = commands.run(command, tmp_path, PYTHONPATH=str(commands.ROOT))
    assert result.returncode == 1, result.text
    sentence, page = "biases decay in B and not in A", (tmp_path / "out.html").read_text("utf-8")
    stored = json.loads((tmp_path / "out.json").read_text())
    biases = ["convolution bias", "linear bias", "norm bias"]
    assert stored["differences"] == [{"sentence": sentence, "first_step": 2, "weights": biases}]
    assert max(stored["rates"]["a"]["head"]) == pytest.approx(3e-4, rel=1e-4)
    assert sentence in result.stdout
    assert sentence in page
    assert page.count("data:image/svg") == 2
    assert html.escape("<script>") in page
