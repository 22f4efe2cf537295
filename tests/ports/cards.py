"""A simulated card, on PyTorch's lazy device, and optimizers that misuse it."""

import contextlib

import torch

import tests.ports.devices  # noqa: F401 (it registers the lazy device)


class Card:
    """Stands in for `torch.cuda`: an error surfaces only at the next wait, and then stays."""

    def __init__(self):
        self.is_broken, self.depth = False, 0

    def synchronize(self):
        if self.is_broken:
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")

    @contextlib.contextmanager
    def device(self, device):
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1


torch.lazy = Card()


class Adam(torch.optim.Adam):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8):
        super().__init__(params, lr, betas, eps)

    def step(self, closure=None):
        weight = self.param_groups[0]["params"][0]
        assert weight.is_cpu or torch.lazy.depth, "the kernel would launch on another card"
        torch.lazy.is_broken |= self.overruns(weight)
        return super().step(closure)

    def overruns(self, weight):
        return False


class OverrunsInFloat64(Adam):
    def overruns(self, weight):
        return weight.dtype == torch.float64


class OverrunsAtOnce(Adam):
    def overruns(self, weight):
        return True
