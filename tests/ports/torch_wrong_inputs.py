"""PyTorch ports that are wrong for some layout, place in the list, type or option."""

import torch

from tests.ports.catalogue import caught_by
from tests.ports.torch_frame import Torch


def in_memory_order(x):
    return x.as_strided((x.numel(),), (1,))


@caught_by("layouts")
class UpdatesAContiguousCopy(Torch):
    def update(self, p, g, state, settings):
        super().update(p.contiguous(), g, state, settings)


@caught_by("layouts")
class ReadsTheGradientsMemory(Torch):
    def gradient(self, g, settings):
        return super().gradient(in_memory_order(g).view(g.shape), settings)


@caught_by("resume_in_another_layout")
class SlotsAssumedLikeTheWeight(Torch):
    def direction(self, p, g, state, settings):
        if "m" in state and state["m"].stride() != torch.empty_like(p).stride():
            state["m"] = state["m"].as_strided(p.shape, torch.empty_like(p).stride())
        return super().direction(p, g, state, settings)


@caught_by("gradients_are_left_alone", "keeps a gradient without copying it")
class FoldsTheGradientInAStepLate(Torch):
    def direction(self, p, g, state, settings):
        if "last" in state:
            state["m"].add_(state["last"], alpha=1 - settings["betas"][0])
        direction = super().direction(p, g, state, settings)
        state["m"].sub_(g, alpha=1 - settings["betas"][0])
        state["last"] = g
        return direction


@caught_by("decay_switch")
class FastPathIgnoresTheDecaySwitch(Torch):
    def __init__(self, params, weight_decouple=True, **settings):
        super().__init__(params, **settings)
        self.is_decoupled = weight_decouple

    def change(self, x, g, state, s):
        if self.is_decoupled or s["foreach"]:
            return super().change(x, g, state, s)
        return s["lr"] * self.direction(x, self.gradient(g, s) + s["weight_decay"] * x, state, s)


@caught_by("list_positions")
class EmptyLastDropsItsBatch(Torch):
    def with_gradients(self, group):
        params = super().with_gradients(group)
        batches = [params[i : i + 36] for i in range(0, len(params), 36)]
        return [p for batch in batches if len(batch) < 36 or batch[-1].numel() for p in batch]


@caught_by("list_positions")
class StopsAtTheFirstMissingGradient(Torch):
    def with_gradients(self, group):
        return super().with_gradients(group) if group["params"][0].grad is not None else []


@caught_by("vector_blocks")
class FullBlocksOfBfloat16StayPut(Torch):
    def change(self, x, g, state, settings):
        change = super().change(x, g, state, settings)
        return 0 * change if x.dtype == torch.bfloat16 and x.numel() % 64 == 0 else change


@caught_by("each_option", "maximize is ignored")
class ForeachIgnoresMaximize(Torch):
    def gradient(self, g, settings):
        return g if settings["foreach"] else super().gradient(g, settings)


@caught_by("combinations", "with maximize, in float16")
class MaximizeLostInFloat16(Torch):
    def gradient(self, g, settings):
        return g if g.dtype == torch.float16 else super().gradient(g, settings)


@caught_by("combinations", "with maximize and weight_decay")
class MaximizeNegatesTheDecay(Torch):
    def settings(self, group):
        return {**group, "weight_decay": group["weight_decay"] * (-1 if group["maximize"] else 1)}


@caught_by("complex_weights")
class OnlyTheLoopTakesComplexWeights(Torch):
    def with_gradients(self, group):
        return [p for p in group["params"] if p.grad is not None]

    def update(self, p, g, state, settings):
        if p.is_complex() and not settings["foreach"]:
            p, g = torch.view_as_real(p), torch.view_as_real(g)
        super().update(p, g, state, settings)


@caught_by("overflowing_gradients")
class UphillWhereFloat16Overflows(Torch):
    def update(self, p, g, state, settings):
        x = p.float()
        change = self.change(x, g.float(), state, settings)
        overflows = (g.abs() > 260) & (g.dtype == torch.float16)
        p.copy_(x - torch.where(overflows, -change, change))


@caught_by("default_dtype")
class EpsilonByTheDefaultDtype(Torch):
    def settings(self, group):
        return {**group, "eps": group["eps"] * 32 / torch.finfo().bits}
