"""Ports that keep the law on shards, and are unsafe on several ranks in another way."""

import torch

from tests.ports.catalogue import caught_by
from tests.ports.torch_shards import Lars


@caught_by("replicas_seeded_apart")
class DrawsFromEachRanksGenerator(Lars):
    def trust(self, p):
        return super().trust(p) * (1 + torch.rand(()) / 10)


@caught_by("partitioned_state")
class TrustsTheWholeModel(Lars):
    def trust(self, p):
        weights = [x for group in self.param_groups for x in group["params"]]
        return 1 / sum(self.norm(x.grad) for x in weights)


@caught_by("sharded_resume")
class CountsOutsideItsState(Lars):
    calls = 0

    def step(self, closure=None):
        self.calls += 1
        super().step()

    def trust(self, p):
        return super().trust(p) / self.calls
