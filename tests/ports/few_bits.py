"""Ports that pack their state or round at random. The first of each kind is right."""

import torch

from tests.ports.catalogue import caught_by
from tests.ports.torch_frame import KeepsDtypesOnLoad, Torch


class Packed(KeepsDtypesOnLoad, Torch):
    """Its state has 8 bits a block of 64, but lies in float32 tensors, so only steps show that."""

    least = 1024

    def packs(self, p):
        return p.numel() >= self.least and (p.numel() % 64 == 0 or p.numel() < 64)

    def levels(self, name, shares):
        return (shares * 127).round() / 127 if name == "m" else (shares * 255).ceil() / 255

    def update(self, p, g, state, settings):
        super().update(p, g, state, settings)
        for name in ("m", "v") if self.packs(p) else ():
            blocks = state[name].view(-1, min(p.numel(), 64))
            scales = blocks.abs().amax(1, keepdim=True).clamp_min(1e-30)
            blocks.copy_(self.levels(name, blocks / scales) * scales)


class PacksEveryWeight(Packed):
    least = 1


class PacksBeforeTheStep(Packed):
    def gradient(self, g, settings):
        g = super().gradient(g, settings)
        scale = g.abs().max().clamp_min(1e-30)
        return (g / scale * 127).round() / 127 * scale if self.packs(g) else g


@caught_by("packed_formula")
class PackedKernelSwapsItsBetas(Packed):
    def direction(self, p, g, state, settings):
        betas = settings["betas"][:: -1 if self.packs(p) else 1]
        return super().direction(p, g, state, {**settings, "betas": betas})


@caught_by("packed_idle_elements", "times the learning rate")
class CodeWithoutZero(Packed):
    def levels(self, name, shares):
        odd = ((shares * 127).floor() + 0.5).clamp(-127, 127) / 127
        return odd if name == "m" else super().levels(name, shares)


@caught_by("packed_resume")
class PacksAgainOnLoad(Packed):
    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for p, state in self.state.items():
            state["m"] *= 127 / 128 if self.packs(p) else 1


class Stochastic(KeepsDtypesOnLoad, Torch):
    def zeros(self, p):
        return torch.zeros_like(p, dtype=torch.promote_types(p.dtype, torch.float32))

    def draws(self, p):
        return torch.rand(p.shape)

    def exact(self, p, g, state, settings):
        return p.float() - self.change(p.float(), g.float(), state, settings)

    def update(self, p, g, state, settings):
        if p.dtype != torch.bfloat16:
            return super().update(p, g.to(self.zeros(p).dtype), state, settings)
        bits = self.exact(p, g, state, settings).view(torch.int32)
        p.copy_(((bits + (self.draws(p) * 65536).int()) & -65536).view(torch.float32))


@caught_by("stochastic_rounding", "the mean is not the exact value")
class DecayRoundedToNearest(Stochastic):
    def exact(self, p, g, state, settings):
        p = p * (1 - settings["lr"] * settings["weight_decay"])
        return super().exact(p, g, state, {**settings, "weight_decay": 0})


@caught_by("stochastic_rounding", "the mean is not the exact value")
class TooFewRandomBits(Stochastic):
    def draws(self, p):
        return (super().draws(p) * 4).floor() / 4


@caught_by("stochastic_rounding", "no neighbour")
class NoiseOfTwoPlaces(Stochastic):
    def draws(self, p):
        return 2 * super().draws(p) - 0.5


@caught_by("stochastic_rounding", "all elements round the same way")
class OneDrawForAll(Stochastic):
    def step(self, closure=None):
        self.draw = torch.rand(())
        return super().step(closure)

    def draws(self, p):
        return self.draw


@caught_by("stochastic_rounding", "elements that lie 256 apart")
class EachRowDrawsAlike(Stochastic):
    def draws(self, p):
        return torch.rand(p.shape[1:])


@caught_by("stochastic_rounding", "is repeated at step 2")
class SeededAnewEachStep(Stochastic):
    def step(self, closure=None):
        self.generator = torch.Generator().manual_seed(0)
        return super().step(closure)

    def draws(self, p):
        return torch.rand(p.shape, generator=self.generator)
