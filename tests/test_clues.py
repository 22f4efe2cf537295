"""Arguments are paired across libraries, and a fault says what differs."""

import optax
import pytest
import torch

import optconform
from tests.ports.torch_frame import Torch

PLAIN = "dense_updates float32 loop"


class Mixed(Torch):
    """No rule has this blend of two averages."""

    def __init__(self, params, lr=0.01, betas=(0.9, 0.99, 0.999), mix=2.0, squash=True):
        torch.optim.Optimizer.__init__(self, params, {"lr": lr, "betas": betas, "mix": mix})
        self.squash = squash

    def change(self, x, g, state, h):
        (fast, slow, _), t = h["betas"], self.count(state)
        m = state.setdefault("m", 0 * x).lerp_(g, 1 - fast)
        s = state.setdefault("s", 0 * x).lerp_(self.fed(g), 1 - slow)
        u = m / self.correction(fast, t) + h["mix"] * s
        return self.rate(h, t) * (u.tanh() if self.squash else u)

    def fed(self, g):
        return g

    def correction(self, beta, t):
        return 1 - beta**t

    def rate(self, h, t):
        return h["lr"]


def slipped(**methods):
    return type("Mixed", (Mixed,), methods)


@pytest.mark.parametrize(
    ("methods", "clues", "absent"),
    [
        ({"fed": lambda _, g: 2 * g}, ["when mix=0", "`s` is the first to part from `s`"], "fades"),
        ({"correction": lambda *_: 1}, ["fades", "when beta1=0", "`m`, `s` agrees"], "mix=0"),
        (
            {"rate": lambda _, h, t: 1.001 * h["lr"]},
            ["by 0.1% over", "constant factor"],
            "agree when",
        ),
        ({"rate": lambda _, h, t: h["lr"] * (1 + (t > 6))}, ["starts at step 7"], "constant"),
    ],
)
def test_the_clues_lead_to_the_slip(methods, clues, absent):
    assert optconform.check(slipped(), against=Mixed, select=PLAIN).conforms
    (finding,) = optconform.check(slipped(**methods), against=Mixed, select=PLAIN).findings
    assert not [clue for clue in clues if clue not in " ".join(finding.clues)], finding.clues
    assert absent not in " ".join(finding.clues)
    assert "1 times as long" not in str(finding.cause)


def test_a_switch_of_one_side_is_named_and_can_be_given():
    def plain(params, lr=0.01, betas=(0.9, 0.99, 0.999), mix=2.0, bounded=False):
        return Mixed(params, lr, betas, mix, bounded)

    (finding,) = optconform.check(Mixed, against=plain, select=PLAIN).findings
    assert "they agree with bounded=True in plain" in finding.clues
    assert "they agree with squash=False in Mixed" in finding.clues
    given = {"against_arguments": {"bounded": True}}
    assert optconform.check(Mixed, against=plain, select=PLAIN, **given).conforms
    assert not optconform.compare(Mixed, plain).same
    assert optconform.compare(Mixed, plain, **given).same


def test_a_rule_gives_clues_too():
    class SquaresOddly(Torch):
        def direction(self, p, g, state, settings):
            u = super().direction(p, g, state, settings)
            state["v"].mul_(1 + settings["betas"][0] / 8)
            return u

    (finding,) = optconform.check(SquaresOddly, "adam", select=PLAIN).findings
    assert "the steps agree when beta1=0, or when beta2=0" in finding.clues
    assert any("`v` is the first to part from `v` in the rule" in x for x in finding.clues)


def renamed(share):
    def plain(params, learning_rate=0.01, b1=0.9, b2=0.99, b3=0.999, alpha=3.0, squash=True):
        return Mixed(params, learning_rate, (b1, b2, b3), share * alpha, squash)

    return plain


def test_an_alias_pairs_two_names():
    text = optconform.check(Mixed, against=renamed(1), select=PLAIN).text()
    assert "If one of its alpha is the same, pass --alias mix=NAME" in text
    for share, is_right in [(1, True), (1.1, False)]:
        options = {"aliases": {"mix": "alpha"}}
        report = optconform.check(
            Mixed, against=renamed(share), select="each_hyper loop", **options
        )
        assert report.conforms == is_right
        assert "own defaults are alpha 3 (not 2)" in report.text()
        found = optconform.compare(Mixed, renamed(share), arguments={"mix": 1.0}, **options)
        assert found.same == is_right


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aliases": {"mixx": "alpha"}}, "first optimizer has no argument mixx; did you mean mix"),
        ({"aliases": {"mix": "gamma"}}, "second optimizer has no argument gamma"),
        ({"against_arguments": {"alpah": 1}}, "did you mean alpha"),
        ({"against": None, "aliases": {"mix": "alpha"}}, "are for the optimizer of --against"),
        ({"against": lambda params, lr, gain: None}, "--against-arg gain=VALUE, or --alias"),
    ],
)
def test_a_wrong_pairing_is_refused(options, message):
    with pytest.raises(optconform.TargetError, match=message):
        optconform.check(Mixed, **{"against": renamed(1), **options})


def test_two_classes_of_one_name_are_told_apart_by_their_modules():
    wrong = slipped(fed=lambda _, g: -g)
    (finding,) = optconform.check(wrong, against=Mixed, select=PLAIN).findings
    assert finding.headline == "the update does not follow tests.test_clues.Mixed"


def test_compare_takes_three_betas_and_says_at_which_setting_the_steps_agree():
    def mixed(learning_rate=0.01, betas=(0.9, 0.999, 0.9999), alpha=5.0, share=1.0):
        return optax.contrib.ademamix(learning_rate, *betas, share * alpha)

    betas = {"betas": (0.8, 0.9, 0.95)}
    assert optconform.compare(mixed, optax.contrib.ademamix, arguments=betas).same
    found = optconform.compare(slipped(fed=lambda _, g: 2 * g), Mixed, arguments=betas)
    assert "The steps agree when mix=0." in found.remedy


def test_a_slightly_wrong_formula_is_never_advised_to_decline_float32():
    class OnlyInFloat32(Torch):
        def change(self, x, g, state, h):
            return super().change(x, g, state, h) * (1.001 if x.dtype == torch.float32 else 1)

    report = optconform.check(OnlyInFloat32, "adam", select="dense_updates")
    assert not report.conforms
    assert "--unsupported" not in report.text()
