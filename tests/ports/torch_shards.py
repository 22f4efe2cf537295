"""Ports that are right on one CPU, and right or wrong on several ranks."""

import os
import time

import torch
import torch.distributed as dist

from optconform.port.port import Hardware
from tests.ports.catalogue import caught_by
from tests.ports.lawful import Squash

OWN_SHARD = "takes the norms, or other statistics, of its own shard"


def is_spread(x):
    return hasattr(x, "to_local")


def local(x):
    return x.to_local() if is_spread(x) else x


def rank():
    return dist.get_rank() if dist.is_initialized() else 0


class Lars(torch.optim.Optimizer):
    """It works on each rank's own piece, and sums squares over the ranks that split a weight."""

    hardware = Hardware(ranks=2, timeout=10)
    implementation = classmethod(Squash.implementation.__func__)

    def __init__(self, params, lr=0.1, momentum=0.9):
        super().__init__(params, {"lr": lr, "momentum": momentum})

    def splitting(self, x):
        placements = enumerate(x.placements) if is_spread(x) else ()
        return [x.device_mesh.get_group(axis) for axis, how in placements if how.is_shard()]

    def norm(self, x):
        squares = local(x).square().sum()
        for group in self.splitting(x):
            dist.all_reduce(squares, group=group)
        return squares.sqrt()

    def zeros(self, p):
        return torch.zeros_like(p)

    def trust(self, p):
        return self.norm(p) / (self.norm(p.grad) + 1e-6)

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                if not self.state[p]:
                    self.state[p].update(velocity=self.zeros(p), steps=torch.tensor(0.0))
                self.state[p]["steps"] += 1
                velocity = local(self.state[p]["velocity"]).mul_(group["momentum"])
                local(p).sub_(group["lr"] * velocity.add_(self.trust(p) * local(p.grad)))


@caught_by("sharded_steps", OWN_SHARD)
class NormsOfItsOwnShard(Lars):
    def splitting(self, x):
        return []


@caught_by("sharded_steps", OWN_SHARD)
class KnowsOnlyRows(Lars):
    def splitting(self, x):
        return super().splitting(x) if is_spread(x) and x.placements[0].is_shard(0) else []


@caught_by("sharded_steps")
class AveragesTheShardsMeans(Lars):
    def norm(self, x):
        mean = local(x).square().mean().nan_to_num()
        for group in self.splitting(x):
            dist.all_reduce(mean.div_(group.size()), group=group)
        return (mean * x.numel()).sqrt()


@caught_by("sharded_model", OWN_SHARD)
class TakesAModelsShardsForWeights(NormsOfItsOwnShard):
    pass


@caught_by("replicated_weights", "times as long")
class CountsEachReplica(Lars):
    def splitting(self, x):
        return [x.device_mesh.get_group(0)] if is_spread(x) else []

    def trust(self, p):
        return 1 / (self.norm(p.grad) + 1e-6)


@caught_by("whole_on_each_rank", "and on rank 0")
class OnlyTheFirstRankTrusts(Lars):
    def trust(self, p):
        return super().trust(p) ** (rank() == 0)


@caught_by("sharded_resume", "does not resume")
class StateThatDoesNotKnowItsShards(Lars):
    def zeros(self, p):
        return torch.zeros_like(local(p))


@caught_by("sharded_steps", "a rank crashed")
class CrashesOnTheSecondRank(Lars):
    def trust(self, p):
        if rank() and self.state[p]["steps"] > 1:
            os._exit(1)
        return super().trust(p)


class RaisesOnTheSecondRank(Lars):
    def trust(self, p):
        if rank():
            raise IndexError("no such bucket")
        return super().trust(p)


class HangsOnTheSecondRank(Lars):
    def trust(self, p):
        if rank() and is_spread(p):
            if "OPTCONFORM_MARKER" in os.environ:
                with open(os.environ["OPTCONFORM_MARKER"], "w") as marker:
                    marker.write(str(os.getpid()))
            time.sleep(600)
        return super().trust(p)


class RefusesShards(Lars):
    def zeros(self, p):
        if is_spread(p) and p.placements[0].is_shard():
            raise TypeError("no shards")
        return super().zeros(p)


class SharesOutItsWeights(Lars):
    """As distributed Muon does, each rank steps some weights and sends them to the others."""

    @torch.no_grad()
    def step(self, closure=None):
        super().step()
        weights = [p for group in self.param_groups for p in group["params"]]
        for i, p in enumerate(weights if dist.is_initialized() else ()):
            dist.broadcast(p.data, i % dist.get_world_size())


class AveragesGradients(Lars):
    def reduce(self, g):
        dist.all_reduce(g)
        g /= dist.get_world_size()

    def trust(self, p):
        return 1 / (p.grad.abs() + 1)

    def step(self, closure=None):
        for group in self.param_groups if dist.is_initialized() else ():
            for p in group["params"]:
                p.grad = p.grad.clone()
                self.reduce(p.grad)
        super().step()


class SumsGradients(AveragesGradients):
    def reduce(self, g):
        dist.all_reduce(g)


class NeedsAGroup(AveragesGradients):
    def __init__(self, params, lr=0.1, momentum=0.9):
        super().__init__(params, lr, momentum)
        self.size = dist.get_world_size()


@caught_by("own_collectives")
class TakesTheLargestGradient(AveragesGradients):
    def reduce(self, g):
        dist.all_reduce(g, dist.ReduceOp.MAX)


@caught_by("own_collectives", "and on rank 0")
class AveragesOnlyMatrices(AveragesGradients):
    def reduce(self, g):
        if g.ndim > 1:
            super().reduce(g)


@caught_by("own_collectives")
class AveragesItsSteps(AveragesGradients):
    def reduce(self, g):
        pass

    def step(self, closure=None):
        super().step()
        for p in self.param_groups[0]["params"] if dist.is_initialized() else ():
            super().reduce(p.data)


class SendsBfloat16(AveragesGradients):
    def reduce(self, g):
        g.copy_(g.bfloat16())
        super().reduce(g)


class GathersWeights(Lars):
    """Over gloo, this works only if each two weights have one shape."""

    @torch.no_grad()
    def step(self, closure=None):
        super().step()
        weights = [p.data for group in self.param_groups for p in group["params"]]
        for pair in zip(weights[::2], weights[1::2]) if dist.is_initialized() else ():
            dist.all_gather(list(pair), pair[rank()].clone())


@caught_by("own_collectives", "does not reduce all of them")
class LooksAheadWithItsOwnGradient(AveragesGradients):
    def __init__(self, params, lr=0.1, momentum=0.9, ahead=False):
        super().__init__(params, lr, momentum)
        self.ahead = ahead

    def step(self, closure=None):
        for p in self.param_groups[0]["params"] if self.ahead else ():
            p.data -= 0.1 * p.grad
        super().step()


@caught_by("sharded_steps", OWN_SHARD)
class NormsOfItsOwnShardUnderASwitch(Lars):
    def __init__(self, params, lr=0.1, momentum=0.9, fast=False):
        super().__init__(params, lr, momentum)
        self.fast = fast

    def splitting(self, x):
        return [] if self.fast else super().splitting(x)
