"""PyTorch's part in the laws."""

import torch

from tests.laws.flaws import LARGE, WRONG_ONCE_RESUMED, Flaw

STOCK = {
    name: cls
    for name, cls in vars(torch.optim).items()
    if isinstance(cls, type) and torch.optim.Optimizer in cls.__mro__[1:]
}
VALUES = ("foreach", "float16", "bfloat16", "nesterov", "large", "second_group", "late", "resumed")


class Momentum(torch.optim.Optimizer):
    flaw = Flaw()

    def __init__(self, params, lr=0.01, momentum=0.9, nesterov=False, foreach=False, note=""):
        settings = {"lr": lr, "momentum": momentum, "nesterov": nesterov, "foreach": foreach}
        super().__init__(params, settings)

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for state in self.state.values():
            state["is_loaded"] = True

    @torch.no_grad()
    def step(self, closure=None):
        loss = closure and torch.enable_grad()(closure)()
        for group in self.param_groups:
            for p in group["params"]:
                if p.grad is not None:
                    self.move(p, p.grad.to_dense(), self.state[p], group)
        return loss

    def move(self, p, g, state, group):
        if not state:
            state.update(step=0, velocity=torch.zeros_like(p))
        state["step"] += 1
        velocity = state["velocity"].mul_(group["momentum"]).add_(g)
        step = group["lr"] * (g + group["momentum"] * velocity if group["nesterov"] else velocity)
        strikes = self.flaw.strikes(
            foreach=lambda: group["foreach"],
            float16=lambda: p.dtype is torch.float16,
            bfloat16=lambda: p.dtype is torch.bfloat16,
            nesterov=lambda: group["nesterov"],
            large=lambda: p.numel() > LARGE,
            second_group=lambda: group is not self.param_groups[0],
            late=lambda: state["step"] > self.flaw.late,
            resumed=lambda: "is_loaded" in state,
        )
        p.sub_(self.flaw.share * step if strikes else step)


def flawed(its_flaw):
    class Flawed(Momentum):
        flaw = its_flaw

    return Flawed


Faulty = flawed(WRONG_ONCE_RESUMED)
