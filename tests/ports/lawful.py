"""Right optimizers that fit no rule: plain, random, chaotic, coupled and late-starting ones."""

import torch

from optconform import Implementation
from tests.ports.catalogue import found_as


@found_as()
class Squash(torch.optim.Optimizer):
    """Momentum, squashed by the mean size of the gradients. Each step of it has a hook."""

    def __init__(
        self,
        params,
        lr=0.01,
        betas=(0.9, 0.99),
        weight_decay=0.0,
        maximize=False,
        cautious=False,
        foreach=False,
    ):
        settings = {"lr": lr, "betas": betas, "weight_decay": weight_decay}
        switches = {"maximize": maximize, "cautious": cautious, "foreach": foreach}
        super().__init__(params, {**settings, **switches})

    @classmethod
    def implementation(cls):
        return Implementation.from_class(cls, None)

    def state_of(self, p):
        return self.state[p]

    def settings(self, group):
        return group

    def gradient(self, p, h):
        return -p.grad if h["maximize"] else p.grad

    def direction(self, p, g, state, h):
        return torch.tanh(state["m"] / (state["v"] + g.abs().mean() + 1e-4))

    def move(self, p, update, h):
        p.mul_(1 - h["lr"] * h["weight_decay"]).sub_(h["lr"] * update)

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            h = self.settings(group)
            for p in [p for p in group["params"] if p.grad is not None]:
                if p.grad.is_sparse:
                    raise RuntimeError("no sparse gradients")
                g, state = self.gradient(p, h), self.state_of(p)
                if not state:
                    state.update(t=0, m=torch.zeros_like(p), v=torch.zeros_like(p))
                state["t"] += 1
                state["m"].lerp_(g, 1 - h["betas"][0])
                state["v"].lerp_(g.abs(), 1 - h["betas"][1])
                update = self.direction(p, g, state, h)
                self.move(p, update * (update * g > 0) if h["cautious"] else update, h)
        return loss


@found_as()
class Noisy(Squash):
    def direction(self, p, g, state, h):
        return super().direction(p, g, state, h) + torch.randn_like(p) / 4


@found_as()
class NoisyFromItsOwnGenerator(Squash):
    def direction(self, p, g, state, h):
        place = [id(x) for group in self.param_groups for x in group["params"]].index(id(p))
        generator = torch.Generator().manual_seed(1000 * state["t"] + place)
        noise = torch.empty_like(p).normal_(generator=generator)
        return super().direction(p, g, state, h) + noise / 4


@found_as()
class Chaotic(Squash):
    """The last bits of a sum decide each step, and so does the order of that sum."""

    def direction(self, p, g, state, h):
        return super().direction(p, g, state, h) * (1.5 + torch.sin(1e7 * g.float().sum()))


@found_as()
class Coupled(Squash):
    def direction(self, p, g, state, h):
        every = [x.grad for group in self.param_groups for x in group["params"]]
        norm = sum(x.abs().mean() for x in every if x is not None)
        return super().direction(p, g, state, h) / (1 + norm)


@found_as()
class StartsLate(Squash):
    def direction(self, p, g, state, h):
        return super().direction(p, g, state, h) * (state["t"] > 20)


@found_as()
class IteratesInBfloat16(Squash):
    def direction(self, p, g, state, h):
        if p.ndim != 2:
            raise ValueError("it takes only matrices")
        x = (state["m"] / (state["m"].norm() + 1e-4)).bfloat16()
        for _ in range(5):
            x = 1.5 * x - 0.5 * x @ x.T @ x
        return x.to(p.dtype)


@found_as()
class Evaluates(Squash):
    """It trains on weights that lie ahead, by its momentum, of those that it is evaluated at."""

    def shift(self, is_training):
        for group in self.param_groups:
            if group.setdefault("is_training", False) != is_training:
                for p in [p for p in group["params"] if self.state.get(p)]:
                    p.data.add_(self.state[p]["m"], alpha=-0.001 if is_training else 0.001)
            group["is_training"] = is_training

    def train(self):
        self.shift(True)

    def eval(self):
        self.shift(False)

    def step(self, closure=None):
        if not self.param_groups[0]["is_training"]:
            raise RuntimeError("call train() first")
        return super().step(closure)


@found_as()
class NeedsAClosure(Squash):
    def step(self, closure):
        with torch.enable_grad():
            self.loss = float(closure().detach())
        super().step()
        return self.loss

    def direction(self, p, g, state, h):
        return super().direction(p, g, state, h) * self.loss / (1 + self.loss)
