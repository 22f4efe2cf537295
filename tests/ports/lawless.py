"""Wrong optimizers that fit no rule. Each breaks a law, or departs from the plain one."""

import os

import torch

from tests.ports.catalogue import caught_by
from tests.ports.lawful import Chaotic, Evaluates, IteratesInBfloat16, Noisy, Squash


@caught_by("equal_seeds")
class DrawsFromTheSystem(Squash):
    def direction(self, p, g, state, h):
        return super().direction(p, g, state, h) * (1 + os.urandom(1)[0] / 256)


@caught_by("downhill", "the loss would rise")
class Climbs(Noisy):
    def gradient(self, p, h):
        return -super().gradient(p, h)


@caught_by("zero_gradients", "holds nan")
class DividesByARowsNorm(Squash):
    def gradient(self, p, h):
        g = super().gradient(p, h)
        return g / g.norm(dim=-1, keepdim=True)


@caught_by("other_variables_are_left_alone", "has moved")
class ShrinksFrozenWeights(Squash):
    def step(self, closure=None):
        loss = super().step(closure)
        for p in self.param_groups[0]["params"]:
            p.data.mul_(0.9999)
        return loss


@caught_by("maximize")
class MaximizesOnlyItsMomentum(Squash):
    def direction(self, p, g, state, h):
        return super().direction(p, g, state, h) + p.grad / 1000


@caught_by("each_hyperparameter", "weight_decay")
class ForeachDecaysLast(Squash):
    def move(self, p, update, h):
        if not h["foreach"]:
            return super().move(p, update, h)
        p.sub_(h["lr"] * update).mul_(1 - h["lr"] * h["weight_decay"])


@caught_by("large_matrix_in_16_bits", "never moves")
class SumsSquaresInFloat16(Squash):
    def direction(self, p, g, state, h):
        return g * (g.numel() / (2 * g).square().sum()).sqrt()


@caught_by("evaluation")
class EvaluatingResetsItsMomentum(Evaluates):
    def eval(self):
        super().eval()
        for state in self.state.values():
            state["m"].zero_()


class Forgetful(Squash):
    """Keeps an average of its own, where `state_dict` does not look."""

    def is_averaging(self, p, state, h):
        return True

    def direction(self, p, g, state, h):
        update = super().direction(p, g, state, h)
        if not self.is_averaging(p, state, h):
            return update
        averages = vars(self).setdefault("averages", {})
        averages[p] = (averages.get(p, update) + update) / 2
        return averages[p]


@caught_by("checkpoint_resume", "the steps depart from the unbroken run")
class ChaoticAndForgetful(Forgetful, Chaotic):
    pass


@caught_by("resume_at_each_step")
class ForgetsWithinItsPeriod(Squash):
    """It is right wherever a run is cut after 7 steps."""

    def direction(self, p, g, state, h):
        firsts = vars(self).setdefault("firsts", {})
        if state["t"] % 7 == 1 or p not in firsts:
            firsts[p] = g.abs().mean()
        return super().direction(p, g, state, h) / (1 + firsts[p])


@caught_by("resume_at_each_step")
class ForgetsOnLargeMatrices(Forgetful):
    def is_averaging(self, p, state, h):
        return p.numel() >= 2**16


@caught_by("resume_at_each_setting", "cautious")
class ForgetsWhenCautious(Forgetful):
    def is_averaging(self, p, state, h):
        return h["cautious"]


@caught_by("late_resume")
class ForgetsAfterItsWarmUp(Forgetful):
    def is_averaging(self, p, state, h):
        return state["t"] > 1000


@caught_by("resume_in_other_dtypes")
class MastersAreNotSaved(Squash):
    def move(self, p, update, h):
        master = vars(self).setdefault("masters", {}).setdefault(p, p.float().clone())
        super().move(master, update.float(), h)
        p.copy_(master)


@caught_by("resume_in_other_dtypes", "rounds a slot")
class LoadRoundsItsAverageOfWeights(Squash):
    def direction(self, p, g, state, h):
        state["average"] = 0.9 * state.get("average", 0) + 0.1 * p.float()
        return super().direction(p, g, state, h)


@caught_by("layouts", "transposed")
class CoarseAndReadsMemoryInOrder(IteratesInBfloat16):
    def gradient(self, p, h):
        return super().gradient(p, h).as_strided(p.shape, torch.empty(p.shape).stride())


@caught_by("rate_zero", "one group's learning rate serves another")
class TakesTheLargestRate(Squash):
    def settings(self, group):
        return {**group, "lr": max(each["lr"] for each in self.param_groups)}


@caught_by("setting_in_a_group", "beta")
class ReadsItsDefaults(Squash):
    def settings(self, group):
        return {**group, "betas": self.defaults["betas"]}


@caught_by("added_group", "never moves")
class ListsItsWeightsOnce(Squash):
    def move(self, p, update, h):
        every = [id(x) for group in self.param_groups for x in group["params"]]
        if id(p) in vars(self).setdefault("known", every):
            super().move(p, update, h)


@caught_by("dense_updates", "steps are 1% longer")
class OnePercentFast(Squash):
    against = Squash

    def direction(self, p, g, state, h):
        return 1.01 * super().direction(p, g, state, h)


@caught_by("each_hyperparameter", "weight_decay")
class DecaysWithoutTheRate(Squash):
    against = Squash

    def move(self, p, update, h):
        p.mul_(1 - h["weight_decay"]).sub_(h["lr"] * update)


@caught_by("settings_together", "cautious")
class CautionSwitchesOffTheDecay(Squash):
    against = Squash

    def settings(self, group):
        return {**group, "weight_decay": 0 if group["cautious"] else group["weight_decay"]}


@caught_by("large_variables")
class DropsTheLastRowOfLargeMatrices(Squash):
    against = Squash

    def move(self, p, update, h):
        rows = slice(-1) if p.numel() > 2**16 else ...
        super().move(p[rows], update[rows], h)


@caught_by("long_run")
class StopsItsMomentumLate(Squash):
    against = Squash

    def direction(self, p, g, state, h):
        state["m"].mul_(state["t"] < 1000)
        return super().direction(p, g, state, h)


@caught_by("dense_updates", "it never moves")
class StepsOnACopyIn16Bits(Squash):
    def move(self, p, update, h):
        super().move(p.float(), update, h)


@caught_by("combinations", "with groups, in the mode foreach")
class ForeachReadsTheDefaultDecay(Squash):
    def settings(self, group):
        return {
            **group,
            "weight_decay": (self.defaults if group["foreach"] else group)["weight_decay"],
        }


@caught_by("combinations", "with long, in the mode foreach")
class ForeachMissesItsSecondRefresh(Squash):
    def __init__(self, params, lr=0.01, foreach=False, period=150):
        super().__init__(params, lr, foreach=foreach)
        self.param_groups[0]["period"] = self.defaults["period"] = period

    def direction(self, p, g, state, h):
        period = self.defaults["period"]
        if state["t"] % period == 0 and not (h["foreach"] and state["t"] == 2 * period > 12):
            state["v"].fill_(1)
        return super().direction(p, g, state, h)


@caught_by("resume_with_idle_weights")
class LoadsItsStateInOrder(Squash):
    """A weight without state takes that of the next one."""

    def load_state_dict(self, saved):
        super().load_state_dict({**saved, "state": dict(enumerate(saved["state"].values()))})
