"""Cautious updates, Lookahead and warm-ups are found in a constructor, and then judged."""

import pytest
import torch

import optconform
from tests.ports.torch_frame import Torch
from tests.verdicts import named


def causes_in(report):
    return " ".join(str(finding.cause) for finding in report.findings)


def cautious(keyword, scale):
    class Careful(Torch):
        def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, **kwargs):
            self.is_cautious = kwargs.pop(keyword, False)
            kwargs.pop("caution", None)
            super().__init__(params, lr, betas, eps, **kwargs)

        def direction(self, p, g, state, settings):
            u = super().direction(p, g, state, settings)
            mask = (u * g > 0).to(u.dtype)
            return u * mask * scale(mask) if self.is_cautious else u

    return Careful


SCALES = {
    "mean": lambda mask: 1 / mask.mean().clamp(min=1e-3),
    "count": lambda mask: mask.numel() / (mask.sum() + 1),
}


@pytest.mark.parametrize("keyword", ["cautious", "caution", "use_cautious"])
@pytest.mark.parametrize("rescaling", SCALES)
def test_a_cautious_mask_is_found_among_the_keywords(keyword, rescaling):
    report = optconform.check(cautious(keyword, SCALES[rescaling]), select="each_option")
    assert report.conforms
    assert report.variants["rescaling"] == rescaling
    wrong = optconform.check(cautious(keyword, lambda mask: 1), select="each_option")
    assert "what the cautious mask leaves is not scaled up" in causes_in(wrong)


def test_a_keyword_that_the_user_passes_is_on_in_every_case():
    options = {"arguments": {"cautious": True}, "select": "dense_updates float32"}
    assert optconform.check(cautious("cautious", SCALES["mean"]), **options).conforms
    assert not optconform.check(cautious("cautious", torch.mean), "adam", **options).conforms


def test_a_keyword_that_is_swallowed_is_no_option():
    report = optconform.check(cautious("other", None), select="each_option")
    assert report.conforms
    assert not [name for name in named(report, "passed") if "cautious" in name]


class LooksAhead(Torch):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, k=6, alpha=0.5):
        super().__init__(params, lr, betas, eps)
        self.k, self.alpha = k, alpha

    def update(self, p, g, state, settings):
        slow = state.setdefault("slow", p.clone())
        super().update(p, g, state, settings)
        if self.k and self.is_due(state["step"]):
            p.copy_(self.synced(slow, p))

    def is_due(self, step):
        return step % self.k == 0

    def synced(self, slow, fast):
        return slow.lerp_(fast, self.alpha)


class SyncsEarly(LooksAhead):
    def is_due(self, step):
        return super().is_due(step + 1)


class ForgetsTheSlowWeights(LooksAhead):
    def synced(self, slow, fast):
        return slow.lerp(fast, self.alpha)


def test_lookahead_conforms_in_a_whole_run():
    report = optconform.check(LooksAhead)
    assert report.verdict == "conforms", report


@pytest.mark.parametrize("wrong", [SyncsEarly, ForgetsTheSlowWeights])
def test_a_wrong_lookahead_is_rejected(wrong):
    assert optconform.check(LooksAhead, "adam", select="dense_updates").conforms
    assert not optconform.check(wrong, "adam", select="dense_updates").conforms


def test_lookahead_is_found_among_the_keywords():
    def hidden(cls):
        def make(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, **kwargs):
            class Inner(cls):
                def __init__(self, params):
                    slow = kwargs.get("lookahead_k"), kwargs.get("lookahead_alpha")
                    super().__init__(params, lr, betas, eps, *slow)

            return Inner(params)

        return make

    assert optconform.check(hidden(LooksAhead), select="each_option").conforms
    assert not optconform.check(hidden(SyncsEarly), select="each_option").conforms


def test_a_lone_k_is_not_lookahead():
    def make(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, k=5):
        return torch.optim.Adam(params, lr, betas, eps)

    assert optconform.identify(make).exact


@pytest.mark.parametrize("names", [("k", "alpha"), ("la_steps", "la_alpha")])
def test_an_option_among_the_keywords_may_be_on_by_default(names):
    def on_by_default(cls):
        def make(params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, **kwargs):
            class Inner(cls):
                def __init__(self, params):
                    super().__init__(params, lr, betas, eps, *map(kwargs.get, names, (6, 0.5)))

            return Inner(params)

        return make

    assert optconform.check(on_by_default(LooksAhead), "adam", select="dense_updates").conforms
    assert not optconform.check(on_by_default(SyncsEarly), "adam", select="dense_updates").conforms


def test_a_mistake_in_an_option_is_named():
    class Swapped(LooksAhead):
        def synced(self, slow, fast):
            return slow.lerp_(fast, 1 - self.alpha)

    report = optconform.check(Swapped, "adam", select="dense_updates float32")
    assert "Lookahead's step size and 1 minus it are swapped" in causes_in(report)
    assert "alpha=h.slow_step_size" in report.text()
