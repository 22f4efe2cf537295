"""PyTorch ports that conform, and that one check must each report as a hazard."""

import torch

from tests.ports.catalogue import caught_by
from tests.ports.torch_frame import Torch


@caught_by("loaded_state_is_a_copy")
class LoadsAsTheBaseClassDoes(Torch):
    pass


@caught_by("event_pairs")
class AttributeLostInACopy(Torch):
    def add_param_group(self, group):
        super().add_param_group(group)
        self.sign = 1

    def gradient(self, g, settings):
        return self.sign * super().gradient(g, settings)


@caught_by("default_dtype")
class CountInTheDefaultDtype(Torch):
    def count(self, state):
        state["step"] = state.get("step", torch.tensor(0.0)) + 1
        return state["step"]
