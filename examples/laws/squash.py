"""An optimizer that follows no published rule, written twice."""

import torch


class Slow(torch.optim.Optimizer):
    """Momentum, squashed so that no element moves by more than the rate."""

    def __init__(self, params, lr=0.01, beta=0.9):
        super().__init__(params, {"lr": lr, "beta": beta})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    m = self.state[p].setdefault("m", torch.zeros_like(p))
                    m.lerp_(p.grad, 1 - group["beta"])
                    p.sub_(group["lr"] * torch.tanh(m))


class Fast(Slow):
    """The same over all weights at once, with four faults."""

    def __init__(self, params, lr=0.01, beta=0.9):
        super().__init__(params, lr, beta)
        self.momenta = {}

    @torch.no_grad()
    def step(self):
        first = self.param_groups[0]
        every = [p for group in self.param_groups for p in group["params"]]
        weights = [p for p in every if p.grad is not None and p.ndim > 1 and p.is_contiguous()]
        if weights:
            momenta = [self.momenta.setdefault(p, torch.zeros_like(p)) for p in weights]
            torch._foreach_lerp_(momenta, [p.grad for p in weights], 1 - first["beta"])
            torch._foreach_sub_(weights, torch._foreach_tanh(momenta), alpha=first["lr"])
