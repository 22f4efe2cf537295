"""PyTorch ports that are right at the usual probes, and wrong at settings that people use."""

import torch

from optconform import reference
from tests.ports import torch_rules as right
from tests.ports.catalogue import caught_by
from tests.ports.torch_correct import ClipsByDefault
from tests.ports.torch_frame import Torch


@caught_by("ends_of_the_range", "learning_rate is never below 0.0001")
class RateHasAFloor(right.SGD):
    def settings(self, group):
        return {**group, "lr": max(group["lr"], 1e-4) if group["lr"] else 0}


@caught_by("ends_of_the_range", "learning_rate is never above 10")
class RateHasACeiling(right.SGD):
    def settings(self, group):
        return {**group, "lr": min(group["lr"], 10)}


@caught_by("ends_of_the_range", "momentum is never above 0.99")
class MomentumHasACeiling(right.SGD):
    def settings(self, group):
        return {**group, "momentum": min(group["momentum"], 0.99)}


@caught_by("ends_of_the_range", "epsilon is never below 1e-08")
class EpsilonHasAFloor(Torch):
    def settings(self, group):
        return {**group, "eps": max(group["eps"], 1e-8)}


@caught_by("ends_of_the_range", "epsilon is never below 1e-12")
class AdagradsEpsilonHasAFloor(right.Adagrad):
    def settings(self, group):
        return {**group, "eps": max(group["eps"], 1e-12)}


@caught_by("ends_of_the_range", "beta2 is never above 0.999")
class MemoryHasACeiling(Torch):
    def settings(self, group):
        return {**group, "betas": (group["betas"][0], min(group["betas"][1], 0.999))}


@caught_by("ends_of_the_range", "with weight_decay_1e-05")
class TinyDecayIsDropped(Torch):
    def settings(self, group):
        return {**group, "weight_decay": group["weight_decay"] * (group["weight_decay"] > 1e-4)}


@caught_by("long_warm_up")
class WarmUpHasACeiling(torch.optim.RAdam):
    rule, implementation = reference.RAdam, classmethod(Torch.implementation.__func__)

    def __init__(self, params, lr, betas, eps):
        super().__init__(params, lr, (betas[0], min(betas[1], 0.999)), eps)


@caught_by("own_settings")
class UphillUnderItsOwnClipping(ClipsByDefault):
    def share(self, norm):
        return super().share(norm) if norm <= self.limit else -super().share(norm)


@caught_by("own_settings")
class WrongAtItsOwnDefault(Torch):
    def __init__(self, params, lr=3e-4, betas=(0.9, 0.95), eps=1e-6):
        super().__init__(params, lr, (0.9, 0.999) if betas == (0.9, 0.95) else betas, eps)
