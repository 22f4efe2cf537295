"""PyTorch ports whose formula is right, and whose life or groups are not."""

import copy
import dataclasses

import torch

from tests.ports.catalogue import caught_by
from tests.ports.torch_correct import FlatBuffer, MasterWeights
from tests.ports.torch_frame import Torch


@caught_by("event_pairs", "load: the saved settings are not used")
class LoadKeepsItsOwnSettings(Torch):
    def load_state_dict(self, saved):
        groups = [{**g, **self.defaults} for g in saved["param_groups"]]
        super().load_state_dict({**saved, "param_groups": groups})


@caught_by("event_pairs", "after load, set learning rate: the old learning rate is still used")
class GroupsCachedAtLoad(Torch):
    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for group in self.param_groups:
            group["loaded_lr"] = group["lr"]

    def settings(self, group):
        return {**group, "lr": group.get("loaded_lr", group["lr"])}


@caught_by("event_pairs", "after load, set learning rate: the old learning rate is still used")
class FastPathCachesGroupsAtLoad(GroupsCachedAtLoad):
    def settings(self, group):
        return super().settings(group) if group["foreach"] else group


@caught_by("event_pairs", "after step, set beta1: the old beta1 is still used")
class BetasFromTheDefaults(Torch):
    def settings(self, group):
        return {**group, "betas": group.setdefault("first_betas", group["betas"])}

    def add_param_group(self, group):
        super().add_param_group(group)
        self.settings(group)


@caught_by("event_pairs", "after step, copy: the state starts again from nothing")
class StateByAddress(Torch):
    def __deepcopy__(self, memo):
        twin = object.__new__(type(self))
        twin.__setstate__(
            {**copy.deepcopy(self.__getstate__(), memo), "state": type(self.state)(dict)}
        )
        return twin


@caught_by("event_pairs")
class SavingRoundsTheState(Torch):
    def state_dict(self):
        for state in self.state.values():
            state.update({k: x.half().to(x.dtype) for k, x in state.items() if torch.is_tensor(x)})
        return super().state_dict()


@caught_by("event_pairs")
class LoadMergesIntoOldState(Torch):
    def load_state_dict(self, saved):
        old = dict(self.state)
        super().load_state_dict(saved)
        self.state.update({**old, **self.state})


@caught_by("event_pairs")
class FastPathKeepsOldStateAtLoad(LoadMergesIntoOldState):
    def load_state_dict(self, saved):
        (super() if self.defaults["foreach"] else super(Torch, self)).load_state_dict(saved)


@caught_by("event_pairs")
class LateGroupsNeverMove(Torch):
    def step(self, closure=None):
        self.defaults.setdefault("known", len(self.param_groups))
        return super().step(closure)

    def with_gradients(self, group):
        known = self.param_groups[: self.defaults["known"]]
        return super().with_gradients(group) if any(group is g for g in known) else []


@caught_by("event_sequences")
class FifthLoadLosesTheCount(Torch):
    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        loads = self.param_groups[0]["loads"] = self.param_groups[0].get("loads", 0) + 1
        for state in self.state.values() if loads > 4 else ():
            state["step"] = 0


@caught_by("resume_in_other_dtypes")
class LoadRoundsWideState(MasterWeights):
    load_state_dict = Torch.load_state_dict

    def update(self, p, g, state, settings):
        state.update(
            {k: x.float() for k, x in state.items() if torch.is_tensor(x) and x.element_size() < 4}
        )
        super().update(p, g, state, settings)


@caught_by("settings_by_group")
class EpsilonOfTheFirstGroup(Torch):
    def settings(self, group):
        return {**group, "eps": self.param_groups[0]["eps"]}


@caught_by("settings_by_group")
class MaximizeForAllGroups(Torch):
    def settings(self, group):
        return {**group, "maximize": self.defaults["maximize"]}


@caught_by("closure")
class ClosureAfterTheStep(Torch):
    def step(self, closure=None):
        super().step()
        return self.loss_of(closure)


class UnscalesItself(Torch):
    _step_supports_amp_scaling = True

    def with_gradients(self, group):
        return [] if getattr(self, "found_inf", 0) else super().with_gradients(group)

    def gradient(self, g, settings):
        scale = getattr(self, "grad_scale", None)
        return super().gradient(g if scale is None else g / scale, settings)


@caught_by("loss_scaling")
class ForgetsToUnscale(UnscalesItself):
    gradient = Torch.gradient


@caught_by("loss_scaling")
class StepsOnAnOverflowOnceUnscaled(UnscalesItself):
    def with_gradients(self, group):
        is_unscaled = getattr(self, "grad_scale", None) is None
        return Torch.with_gradients(self, group) if is_unscaled else super().with_gradients(group)


@caught_by("event_pairs")
class CountsSkippedSteps(UnscalesItself):
    def with_gradients(self, group):
        for p in group["params"] if getattr(self, "found_inf", 0) else ():
            self.count(self.state[p])
        return super().with_gradients(group)


@caught_by("compiled_step")
class CompiledPathLacksEpsilon(Torch):
    def settings(self, group):
        return {**group, "eps": 1e-8} if torch.compiler.is_compiling() else group


@caught_by("late_steps")
class HiddenCountStalls(FlatBuffer):
    def settings(self, group):
        return {**group, "step": min(group["step"], 3000)}


@caught_by("own_checks", "the check resets fails")
class ResetKeepsTheSecondMoment(Torch):
    def reset(self):
        for state in self.state.values():
            state.update(step=0, m=0 * state["m"])

    @classmethod
    def implementation(cls):
        def resets(start):
            run = start()
            run.step(4)
            run.call(run.optimizer.reset)
            run.expect_reset()
            run.step(4)
            run.assert_matches_reference()

        return dataclasses.replace(super().implementation(), checks=[resets])
