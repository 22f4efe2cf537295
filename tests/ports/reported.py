"""Ports that each repeat the fault in a public bug report, which its docstring names."""

import keras
import torch

from optconform import reference
from tests.ports.catalogue import caught_by
from tests.ports.formulas import Adam
from tests.ports.frames import Keras3
from tests.ports.torch_frame import Torch


@caught_by("each_option")
class ForeachForgetsTheMaximum(Torch):
    """github.com/pytorch/pytorch/issues/78807"""

    def __init__(self, params, amsgrad=False, **kwargs):
        super().__init__(params, **kwargs)
        self.defaults["amsgrad"] = amsgrad
        for group in self.param_groups:
            group.setdefault("amsgrad", amsgrad)

    def direction(self, p, g, state, s):
        plain = super().direction(p, g, state, s)
        if not s["amsgrad"]:
            return plain
        largest = torch.maximum(state.setdefault("w", self.zeros(p)), state["v"])
        if not s["foreach"]:
            state["w"] = largest
        c1, c2 = (1 - beta ** state["step"] for beta in s["betas"])
        return state["m"] / c1 / (largest.sqrt() / c2**0.5 + s["eps"])


@caught_by("event_pairs")
class PowersBeforeTheBetasAreLoaded(Torch):
    """github.com/tenstorrent/tt-metal/issues/53212"""

    def load_state_dict(self, saved):
        betas = self.defaults["betas"]
        super().load_state_dict(saved)
        for state in self.state.values():
            state["powers"] = [beta ** state["step"] for beta in betas]

    def direction(self, p, g, state, s):
        super().direction(p, g, state, s)
        first, second = state["powers"] = [
            x * beta for x, beta in zip(state.get("powers", (1, 1)), s["betas"])
        ]
        return state["m"] / (1 - first) / (state["v"].sqrt() / (1 - second) ** 0.5 + s["eps"])


@caught_by("event_pairs")
class EmptyStateLoadsAsAPlainDict(Torch):
    """github.com/pytorch/pytorch/issues/2647"""

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        self.state = dict(self.state)


@caught_by("dense_updates")
class CountIncrementedOutOfPlace(Torch):
    """github.com/allenai/OLMo-core/pull/309"""

    def count(self, state):
        return state.setdefault("step", 0) + 1


@caught_by("each_option")
class FastPathDecouplesTheDecay(Torch):
    """github.com/flagos-ai/FlagGems/issues/4988"""

    def change(self, x, g, state, s):
        if s["foreach"]:
            return super().change(x, g, state, s)
        return s["lr"] * self.direction(x, self.gradient(g, s) + s["weight_decay"] * x, state, s)


@caught_by("dense_updates")
class DecayGrowsTheWeights(Torch):
    """github.com/joennlae/tensorli/issues/1"""

    rule = reference.AdamW

    def settings(self, group):
        return {**group, "weight_decay": -group["weight_decay"]}


@caught_by("each_option")
class DecayLacksTheWeight(Torch):
    """github.com/e-sensing/torchopt/pull/14"""

    def change(self, x, g, state, s):
        return super().change(torch.ones_like(x), g, state, s)


@caught_by("resume_in_other_dtypes")
class WidensTheStateAfterTheLoad(Torch):
    """github.com/facebookresearch/fairseq2/pull/212"""

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for state in self.state.values():
            state.update({name: state[name].to(self.zeros(state[name]).dtype) for name in "mv"})

    def zeros(self, p):
        return torch.zeros_like(p, dtype=torch.promote_types(p.dtype, torch.float32))

    def gradient(self, g, settings):
        return super().gradient(g + self.zeros(g), settings)


@caught_by("combinations")
class DecaysOnEveryMicroStep(Adam, Keras3):
    """github.com/keras-team/keras/issues/19990"""

    def apply(self, grads, trainable_variables):
        calls = self.gradient_accumulation_steps
        if calls and self.weight_decay:
            extra = keras.ops.cast((self._iterations + 1) % calls != 0, "float32")
            for variable in trainable_variables:
                share = keras.ops.cast(
                    extra * self.learning_rate * self.weight_decay, variable.dtype
                )
                variable.assign_sub(share * variable)
        return super().apply(grads, trainable_variables)


@caught_by("each_option")
class AccumulatesASum(Adam, Keras3):
    """github.com/paiml/aprender/pull/2123"""

    def update_step(self, gradient, variable, learning_rate):
        calls = self.gradient_accumulation_steps
        super().update_step(gradient * calls if calls else gradient, variable, learning_rate)
