"""A right PyTorch port of each rule beyond Adam's, in methods that can go wrong one at a time."""

import math

import torch

from optconform import reference
from tests.ports.catalogue import found_as
from tests.ports.torch_frame import Torch


class Plain(Torch):
    """A subclass writes `change`, with its slots in `state` and its settings in `h`."""

    def start(self, params, **settings):
        torch.optim.Optimizer.__init__(self, params, settings)

    def slot(self, state, name, like, start=0.0):
        return state.setdefault(name, torch.full_like(like, start))

    def average(self, state, name, new, keep):
        return self.slot(state, name, new).mul_(keep).add_(new, alpha=1 - keep)


@found_as(rate_enters="velocity")
class SGD(Plain):
    rule = reference.SGD

    def __init__(self, params, lr=0.01, momentum=0.0, nesterov=False):
        self.start(params, lr=lr, momentum=momentum, nesterov=nesterov)

    def change(self, x, g, state, h):
        b = self.slot(state, "b", x).mul_(h["momentum"]).add_(self.push(g, h))
        return self.ahead(b, g, h) if h["nesterov"] else b

    def push(self, g, h):
        return h["lr"] * g

    def ahead(self, b, g, h):
        return h["momentum"] * b + self.push(g, h)


@found_as(epsilon_use="under_root", start=1)
class RMSprop(Plain):
    rule = reference.RMSprop

    def __init__(self, params, lr=0.01, rho=0.9, eps=1e-8, centered=False):
        self.start(params, lr=lr, rho=rho, eps=eps, centered=centered)

    def change(self, x, g, state, h):
        self.slot(state, "v", x, 1.0)
        v = self.average(state, "v", g * g, h["rho"])
        if h["centered"]:
            v = v - self.average(state, "m", g, h["rho"]) ** 2
        return h["lr"] * g / self.root(v + h["eps"])

    def root(self, v):
        return v.sqrt()


@found_as(epsilon_use="added")
class Adagrad(Plain):
    rule = reference.Adagrad

    def __init__(self, params, lr=0.01, eps=1e-10, initial_accumulator_value=0.0):
        self.start(params, lr=lr, eps=eps, first=initial_accumulator_value)

    def change(self, x, g, state, h):
        v = self.accumulated(self.slot(state, "v", x, h["first"]), g)
        return h["lr"] * g / (v.sqrt() + h["eps"])

    def accumulated(self, v, g):
        return v.addcmul_(g, g)


@found_as()
class Adadelta(Plain):
    rule = reference.Adadelta

    def __init__(self, params, lr=1.0, rho=0.9, eps=1e-6):
        self.start(params, lr=lr, rho=rho, eps=eps)

    def change(self, x, g, state, h):
        v, w = self.average(state, "v", g * g, h["rho"]), self.slot(state, "w", x)
        u = g * ((w + h["eps"]) / (v + h["eps"])).sqrt()
        self.average(state, "w", self.remembered(u, h) ** 2, h["rho"])
        return h["lr"] * u

    def remembered(self, u, h):
        return u


@found_as(epsilon_use="added")
class Adamax(Plain):
    rule = reference.Adamax

    def __init__(self, params, lr=0.002, betas=(0.9, 0.999), eps=1e-8):
        self.start(params, lr=lr, betas=betas, eps=eps)

    def change(self, x, g, state, h):
        (beta1, beta2), t = h["betas"], self.count(state)
        state["u"] = torch.maximum(beta2 * self.slot(state, "u", x), self.size(g))
        return (
            h["lr"] / (1 - beta1**t) * self.average(state, "m", g, beta1) / (state["u"] + h["eps"])
        )

    def size(self, g):
        return g.abs()


@found_as(schedule="slow")
class NAdam(Plain):
    rule = reference.NAdam

    def __init__(self, params, lr=0.002, betas=(0.9, 0.999), eps=1e-8):
        self.start(params, lr=lr, betas=betas, eps=eps)

    def change(self, x, g, state, h):
        (beta1, beta2), t = h["betas"], self.count(state)
        now, following = (beta1 * (1 - 0.96 ** (0.004 * s) / 2) for s in (t, t + 1))
        p = self.product(state, now)
        m, v = self.average(state, "m", g, beta1), self.average(state, "v", g * g, beta2)
        mean = following / (1 - p * following) * m + (1 - now) / (1 - p) * g
        return h["lr"] * mean / (v.sqrt() / math.sqrt(1 - beta2**t) + h["eps"])

    def product(self, state, mu):
        state["p"] = state.get("p", 1.0) * mu
        return state["p"]


@found_as()
class Lion(Plain):
    rule = reference.Lion

    def __init__(self, params, lr=1e-4, betas=(0.9, 0.99), weight_decay=0.0):
        self.start(params, lr=lr, betas=betas, weight_decay=weight_decay)

    def change(self, x, g, state, h):
        direction = self.slot(state, "m", x).lerp(g, 1 - h["betas"][0]).sign()
        self.average(state, "m", g, h["betas"][1])
        return h["lr"] * (direction + h["weight_decay"] * x)


@found_as(stored_epsilon="added")
class AdaBelief(Plain):
    rule = reference.AdaBelief

    def __init__(self, params, lr=0.001, betas=(0.9, 0.999), eps=1e-16):
        self.start(params, lr=lr, betas=betas, eps=eps)

    def change(self, x, g, state, h):
        (beta1, beta2), t, old = h["betas"], self.count(state), self.slot(state, "m", x).clone()
        m = self.average(state, "m", g, beta1)
        v = self.average(state, "v", self.surprise(g, old, m) ** 2, beta2).add_(h["eps"])
        return h["lr"] / (1 - beta1**t) * m / (v.sqrt() / math.sqrt(1 - beta2**t) + h["eps"])

    def surprise(self, g, old, new):
        return g - new


@found_as()
class AddSign(Plain):
    rule = reference.AddSign

    def __init__(self, params, lr=0.1, alpha=1.0, beta=0.9):
        self.start(params, lr=lr, alpha=alpha, beta=beta)

    def change(self, x, g, state, h):
        return h["lr"] * (h["alpha"] + g.sign() * self.belief(g, state, h).sign()) * g

    def belief(self, g, state, h):
        return self.average(state, "m", g, h["beta"])


@found_as(decay_style="inside")
class LAMB(Plain):
    rule = reference.LAMB

    def __init__(self, params, lr=0.001, betas=(0.9, 0.999), eps=1e-6, weight_decay=0.01):
        self.start(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def change(self, x, g, state, h):
        u = self.direction(x, g, state, h) + h["weight_decay"] * x
        return h["lr"] * self.trust(self.norm(x), self.norm(u)) * u

    def norm(self, x):
        return x.norm()

    def trust(self, weight, step):
        return weight / step if weight > 0 and step > 0 else 1.0


@found_as(rate="plain")
class Adafactor(Plain):
    rule = reference.Adafactor

    def __init__(self, params, lr=0.01, eps=(1e-30, 1e-3), clip_threshold=1.0, decay_rate=-0.8):
        self.start(params, lr=lr, eps=eps, clip=clip_threshold, decay_rate=decay_rate)

    def change(self, x, g, state, h):
        keep, squares = 1 - self.count(state) ** h["decay_rate"], g * g + h["eps"][0]
        if x.ndim < 2:
            u = g * self.average(state, "v", squares, keep).rsqrt()
        else:
            rows = self.average(state, "rows", squares.mean(-1, keepdim=True), keep)
            columns = self.average(state, "columns", squares.mean(-2, keepdim=True), keep)
            u = g * (rows / self.total(rows)).rsqrt() * columns.rsqrt()
        return h["lr"] * max(h["eps"][1], rms(x)) * self.clipped(u, h)

    def total(self, rows):
        return rows.mean(-2, keepdim=True)

    def clipped(self, u, h):
        return u / max(1.0, rms(u) / h["clip"])


def rms(x):
    return float(x.double().square().mean().sqrt())


@found_as(iterates_in="bfloat16", scaling="ratio")
class Muon(Plain):
    rule = reference.Muon
    iterations = 5

    def __init__(self, params, lr=0.02, momentum=0.95):
        self.start(params, lr=lr, momentum=momentum)

    def change(self, x, g, state, h):
        m = self.slot(state, "m", x).mul_(h["momentum"]).add_(g)
        u = self.ahead(g, m, h).bfloat16()
        u = self.turned_back(self.orthogonal(u.T)) if self.is_tall(u) else self.orthogonal(u)
        return h["lr"] * self.scale(*x.shape) * u.to(x.dtype)

    def ahead(self, g, m, h):
        return g + h["momentum"] * m

    def is_tall(self, u):
        return u.shape[0] > u.shape[1]

    def turned_back(self, u):
        return u.T

    def orthogonal(self, u):
        u = u / (u.norm() + 1e-7)
        for _ in range(self.iterations):
            gram = u @ u.T
            u = 3.4445 * u + (-4.775 * gram + 2.0315 * gram @ gram) @ u
        return u

    def scale(self, rows, columns):
        return max(1, rows / columns) ** 0.5


@found_as(decay_style="inside")
class ScheduleFree(Plain):
    """It stores the average, where the libraries work that out from the weights."""

    rule = reference.ScheduleFreeAdamW

    def __init__(self, params, lr=0.0025, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.0):
        self.start(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def change(self, y, g, state, h):
        (beta1, beta2), t = h["betas"], self.count(state)
        z, x = (state.setdefault(name, y.clone()) for name in "zx")
        v = self.average(state, "v", g * g, beta2) / (1 - beta2**t)
        z.sub_(g / (v.sqrt() + h["eps"]) + h["weight_decay"] * y, alpha=h["lr"])
        return y - z.lerp(x.lerp_(z, 1 / t), beta1)

    def train(self):
        for p, state in self.state.items():
            if "y" in state:
                p.data.copy_(state.pop("y"))

    def eval(self):
        for p, state in self.state.items():
            if state and "y" not in state:
                state["y"] = p.detach().clone()
                p.data.copy_(self.for_evaluation(state))

    def for_evaluation(self, state):
        return state["x"]
