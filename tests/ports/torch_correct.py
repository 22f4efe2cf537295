"""Right answers in PyTorch, in the ways that real libraries are written."""

import torch

from optconform import reference
from tests.ports.catalogue import found_as
from tests.ports.torch_frame import KeepsDtypesOnLoad, Torch


@found_as(epsilon_style="paper", step_count="per_variable")
class LazyState(Torch):
    pass


@found_as(epsilon_style="paper")
class ReleasesGradients(Torch):
    def update(self, p, g, state, settings):
        super().update(p, g, state, settings)
        p.grad = None


@found_as(epsilon_style="paper")
class MasterWeights(KeepsDtypesOnLoad, Torch):
    def update(self, p, g, state, settings):
        if p.element_size() > 2:
            return super().update(p, g, state, settings)
        master = state.setdefault("master", p.float())
        super().update(master, g.float(), state, settings)
        p.copy_(master)


@found_as(epsilon_style="paper")
class KahanSummation(Torch):
    def update(self, p, g, state, settings):
        owed = state.setdefault("lost", torch.zeros_like(p))
        owed.sub_(self.change(p, g, state, settings))
        before = p.clone()
        owed.add_(before.sub_(p.add_(owed)))


@found_as(epsilon_style="paper")
class NarrowFirstMoment(KeepsDtypesOnLoad, Torch):
    def direction(self, p, g, state, settings):
        if "m" not in state:
            state.update(m=self.zeros(p).bfloat16(), v=self.zeros(p))
        return super().direction(p, g, state, settings)


@found_as(epsilon_style="paper")
class FlatBuffer(Torch):
    """A group's slots lie in one buffer, which the group holds with its step count."""

    def with_gradients(self, group):
        params, sizes = super().with_gradients(group), [p.numel() for p in group["params"]]
        group["step"] = group.get("step", 0) + 1
        flat = group.setdefault("flat", torch.zeros(2, sum(sizes), dtype=torch.float64))
        self.slices = dict(zip(group["params"], flat.split(sizes, dim=1)))
        return params

    def update(self, p, g, state, settings):
        m, v = (row.view(p.shape) for row in self.slices[p])
        super().update(p, g.double(), {"m": m, "v": v, "step": settings["step"] - 1}, settings)


@found_as(epsilon_style="paper")
class RunningPowers(Torch):
    """Debiases by the product of the betas so far, which differs only once a beta is changed."""

    def direction(self, p, g, state, settings):
        beta1, beta2 = settings["betas"]
        first = state["first"] = state.get("first", 1.0) * beta1
        second = state["second"] = state.get("second", 1.0) * beta2
        m = state.setdefault("m", self.zeros(p)).lerp_(g, 1 - beta1)
        v = state.setdefault("v", self.zeros(p)).lerp_(g * g, 1 - beta2)
        return m / (1 - first) / (v.sqrt() / (1 - second) ** 0.5 + settings["eps"])


@found_as(epsilon_style="paper")
class WeightedMeans(Torch):
    """Each moment is a decayed sum over the sum of its weights, and so needs no power of a beta."""

    def direction(self, p, g, state, settings):
        for name, beta, x in zip("mv", settings["betas"], (g, g * g)):
            total = state[f"{name} total"] = beta * state.get(f"{name} total", 0) + 1
            state.setdefault(name, self.zeros(p)).mul_(1 - 1 / total).add_(x, alpha=1 / total)
        return state["m"] / (state["v"].sqrt() + settings["eps"])


@found_as(epsilon_style="paper", stored_moments="debiased")
class DebiasedRates(Torch):
    """Keeps debiased moments, and one step count for each group."""

    def with_gradients(self, group):
        params = super().with_gradients(group)
        group["step"] = group.get("step", 0) + 1
        return params

    def direction(self, p, g, state, settings):
        first, second = ((1 - beta) / (1 - beta ** settings["step"]) for beta in settings["betas"])
        m = state.setdefault("m", self.zeros(p)).lerp_(g, first)
        v = state.setdefault("v", self.zeros(p)).mul_(1 - second).addcmul_(g, g, value=second)
        return m / (v.sqrt() + settings["eps"])


@found_as(epsilon_style="paper")
class ClipsByDefault(Torch):
    """As BERT's does: each tensor by itself, unless the limit is not above zero."""

    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, max_grad_norm=1.0):
        super().__init__(params, lr, betas, eps)
        self.defaults["limit"] = max_grad_norm

    @property
    def limit(self):
        return self.defaults["limit"] if self.defaults["limit"] > 0 else float("inf")

    def share(self, norm):
        return min(1, self.limit / (norm + 1e-6))

    def gradient(self, g, settings):
        return g * self.share(float(g.double().norm()))


@found_as(decay_style="unscaled")
class DecayFollowsTheSchedule(Torch):
    """As in Composer, the decay is scaled by the rate over the group's first rate."""

    rule = reference.AdamW

    def add_param_group(self, group):
        super().add_param_group(group)
        group["first_lr"] = float(group["lr"])

    def change(self, x, g, state, s):
        share = s["weight_decay"] * (s["lr"] / s["first_lr"] if s["first_lr"] else 1)
        return s["lr"] * self.direction(x, self.gradient(g, s), state, s) + share * x


@found_as(decay_style="unscaled")
class FirstRateAtTheFirstStep(DecayFollowsTheSchedule):
    """A group that is added late gets its first rate only once it steps."""

    add_param_group = Torch.add_param_group

    def __init__(self, params, lr, betas, eps, weight_decay):
        super().__init__(params, lr, betas, eps, weight_decay)
        for group in self.param_groups:
            group["first_lr"] = float(group["lr"])

    def step(self, closure=None):
        for group in self.param_groups:
            group.setdefault("first_lr", float(group["lr"]))
        return super().step(closure)
