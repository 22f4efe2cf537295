"""SGD with momentum for PyTorch. It has one fault, for the manual to find."""

import torch


class MySGD(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01, momentum=0.9):
        super().__init__(params, {"lr": lr, "momentum": momentum})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in (p for p in group["params"] if p.grad is not None):
                if p.grad.is_sparse:
                    raise NotImplementedError("MySGD takes no sparse gradients")
                if "velocity" in self.state[p]:
                    self.state[p]["velocity"].mul_(group["momentum"]).add_(p.grad)
                else:
                    self.state[p]["velocity"] = p.grad
                p.sub_(self.state[p]["velocity"], alpha=group["lr"])
