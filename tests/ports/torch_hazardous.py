"""PyTorch ports that conform, and that one check must each report as a hazard."""

import torch

from tests.ports.catalogue import caught_by
from tests.ports.few_bits import Packed, Stochastic
from tests.ports.lawful import Squash
from tests.ports.torch_frame import Torch


@caught_by("loaded_state_is_a_copy")
class LoadsAsTheBaseClassDoes(Torch):
    pass


@caught_by("event_pairs")
class AttributeLostInACopy(Torch):
    def add_param_group(self, group):
        super().add_param_group(group)
        self.sign = 1

    def gradient(self, g, settings):
        return self.sign * super().gradient(g, settings)


@caught_by("default_dtype")
class CountInTheDefaultDtype(Torch):
    def count(self, state):
        state["step"] = state.get("step", torch.tensor(0.0)) + 1
        return state["step"]


@caught_by("each_option")
class MaximizeNegatesInPlace(Torch):
    def gradient(self, g, settings):
        return g.neg_() if settings["maximize"] else g


@caught_by("closure")
class LossNotReturned(Torch):
    def step(self, closure=None):
        super().step(closure)


@caught_by("complex_weights")
class SquaresComplexGradients(Torch):
    """Nothing complex here."""

    def with_gradients(self, group):
        return [p for p in group["params"] if p.grad is not None]


@caught_by("sparse_updates")
class DecaysAndThenRefusesRows(Torch):
    def with_gradients(self, group):
        for p in group["params"]:
            p.mul_(0.99 if p.grad is not None and p.grad.is_sparse else 1)
        return super().with_gradients(group)


@caught_by("event_sequences")
class CopyRaisesOnlyWithSeveralGroups(Torch):
    def __getstate__(self):
        assert len(self.param_groups) == 1
        return super().__getstate__()


@caught_by("packed_long_steps")
class SecondMomentRoundsToZero(Packed):
    def levels(self, name, shares):
        return super().levels("m", shares)


@caught_by("stalling_moments")
class MomentsInBfloat16(Stochastic):
    def update(self, p, g, state, settings):
        super().update(p, g, state, settings)
        state["v"].copy_(state["v"].to(p.dtype))


@caught_by("float16_sums")
class SumsItsMomentumInFloat16(Squash):
    def direction(self, p, g, state, h):
        return state["m"] * (g.numel() / (state["m"].square().sum().float() + 1e-4)).sqrt()
