"""AdamW for PyTorch as libraries write it, in methods small enough to get wrong one at a time."""

import math

import torch

from optconform import Implementation, reference


class Torch(torch.optim.Optimizer):
    rule = reference.Adam

    def __init__(
        self,
        params,
        lr=1e-3,
        betas=(0.9, 0.999),
        eps=1e-8,
        weight_decay=0.0,
        maximize=False,
        foreach=None,
    ):
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**settings, "maximize": maximize, "foreach": foreach})

    @classmethod
    def implementation(cls):
        return Implementation.from_class(cls, cls.rule, name=cls.__name__)

    def step(self, closure=None):
        loss = self.loss_of(closure)
        with torch.no_grad():
            for group in self.param_groups:
                for p in self.with_gradients(group):
                    self.update(p, p.grad, self.state[p], self.settings(group))
        return loss

    def loss_of(self, closure):
        with torch.enable_grad():
            return closure and closure()

    def with_gradients(self, group):
        params = [p for p in group["params"] if p.grad is not None]
        if any(p.grad.is_sparse or p.is_complex() for p in params):
            raise NotImplementedError("only real, dense gradients")
        return params

    def settings(self, group):
        return group

    def zeros(self, p):
        return torch.zeros_like(p)

    def gradient(self, g, settings):
        return -g if settings["maximize"] else g

    def count(self, state):
        state["step"] = state.get("step", 0) + 1
        return state["step"]

    def direction(self, p, g, state, settings):
        (beta1, beta2), t = settings["betas"], self.count(state)
        if "m" not in state:
            state.update(m=self.zeros(p), v=self.zeros(p))
        m = state["m"].mul_(beta1).add_(g.to(state["m"].dtype), alpha=1 - beta1)
        v = state["v"].mul_(beta2).addcmul_(g, g, value=1 - beta2)
        return (
            m.to(v.dtype) / (1 - beta1**t) / (v.sqrt() / math.sqrt(1 - beta2**t) + settings["eps"])
        )

    def change(self, x, g, state, settings):
        direction = self.direction(x, self.gradient(g, settings), state, settings)
        return settings["lr"] * (direction + settings["weight_decay"] * x)

    def update(self, p, g, state, settings):
        p.sub_(self.change(p, g, state, settings))


class Biased(Torch):
    def count(self, state):
        return 10**9


class KeepsDtypesOnLoad:
    """The base class casts loaded state to its parameter's dtype."""

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        params = [p for group in self.param_groups for p in group["params"]]
        for i, state in saved["state"].items():
            self.state[params[i]].update(
                {k: x.clone() for k, x in state.items() if torch.is_tensor(x)}
            )
