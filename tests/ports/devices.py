"""Ports that are right on the CPU, and wrong on another device. Stand-ins play that device."""

import torch
import torch._lazy.ts_backend

from optconform.port.port import Hardware
from tests.ports.catalogue import caught_by
from tests.ports.lawful import Squash
from tests.ports.torch_frame import Torch
from tests.ports.wrong_settings import SlotsOnTheFirstCpu

# A real port for another device registers that as it is imported, too.
torch._lazy.ts_backend.init()


class OnLazy:
    hardware = Hardware("lazy")


@caught_by("dense_updates", "not debiased")
class KernelWithoutBiasCorrection(OnLazy, Torch):
    def direction(self, p, g, state, settings):
        state["step"] = state.get("step", 0) if p.is_cpu else 10**9
        return super().direction(p, g, state, settings)


@caught_by("sizes_and_ranks")
class KernelThatDropsItsTail(OnLazy, Torch):
    def change(self, x, g, state, settings):
        covered = torch.arange(x.numel()) < (x.numel() if x.is_cpu else x.numel() // 4 * 4)
        return super().change(x, g, state, settings) * covered.view(x.shape).to(x.device)


@caught_by("steps_as_on_a_cpu")
class KernelThatKeepsOnlyExponents(OnLazy, Squash):
    def gradient(self, p, h):
        g = super().gradient(p, h)
        return g if p.is_cpu else (g.cpu().sign() * 2 ** g.cpu().abs().log2().round()).to(p.device)


@caught_by("stays_on_the_device", "not /device:CPU:1")
class SlotsOffTheDevice(SlotsOnTheFirstCpu):
    hardware = Hardware("cpu:1")
