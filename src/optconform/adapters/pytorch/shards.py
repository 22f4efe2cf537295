"""Drive an optimizer on DTensors, with one process for each rank."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any, Iterator, Sequence, cast

import numpy as np
import torch
import torch.distributed as dist
from torch.distributed import checkpoint, fsdp
from torch.distributed import tensor as dtensor
from torch.distributed.checkpoint import state_dict
from torch.distributed.optim import ZeroRedundancyOptimizer

from ...errors import NO_HARDWARE, NotOffered
from ...trial import Gradient
from ..api import IS_GUEST
from ..base import Engine, Sharding, Team
from ..calls import calling
from . import devices
from .adapter import TorchAdapter
from .tensors import to_float64


class _Model(torch.nn.Module):
    """Its inputs are the gradients that its weights are to get."""

    def __init__(self, weights: Sequence[Any]) -> None:
        super().__init__()
        self.weights = torch.nn.ParameterList(weights)

    def forward(self, gradients: Sequence[Any]) -> Any:
        return sum((weight * g).sum() for weight, g in zip(self.weights, gradients))


@functools.lru_cache(maxsize=None)
def _mesh(kind: str, shape: tuple[int, ...]) -> Any:
    return dist.init_device_mesh(kind, shape)


@contextlib.contextmanager
def _unwrapped() -> Iterator[None]:
    try:
        yield
    except checkpoint.CheckpointException as gathered:
        raise next(iter(gathered.failures.values()))[0] from None


class ShardedAdapter(TorchAdapter):
    def _make_parameters(self) -> list[Any]:
        self._sharding = cast(Sharding, self.setup.sharding)
        self._model = _Model(super()._make_parameters())
        weights = self._model.weights
        if self._sharding.engine is Engine.MODEL:
            fsdp.fully_shard(self._model, mesh=_mesh(self._device.type, self._sharding.mesh))
        else:
            for i, whole in enumerate(weights):
                weights[i] = torch.nn.Parameter(self._placed(i, whole.detach()))
        return list(weights)

    def _placed(self, variable: int, whole: Any) -> Any:
        if self._sharding.splits[variable] is None:
            return whole
        axes = self._sharding.axes(variable, whole.shape)
        placements = [dtensor.Replicate() if axis is None else dtensor.Shard(axis) for axis in axes]
        # Each rank has the whole tensor, and cuts out its own piece.
        mesh = _mesh(self._device.type, self._sharding.mesh)
        return dtensor.distribute_tensor(whole, mesh, placements, src_data_rank=None)

    def _built(self, parameters: list[Any]) -> Any:
        build = super()._built
        if self._sharding.engine is not Engine.PARTITION:
            return build(parameters)
        with calling("`ZeroRedundancyOptimizer`"):
            return ZeroRedundancyOptimizer(parameters, lambda groups: build(groups[0]["params"]))

    def _wholes(self, values: Sequence[Any]) -> list[Any]:
        return list(map(self._tensor, values, self._dtypes))

    def write(self, values: Sequence[np.ndarray]) -> None:
        for i, whole in enumerate(self._wholes(values)):
            self.variables[i].detach().copy_(self._placed(i, whole))

    def _give(self, gradients: Sequence[Gradient]) -> None:
        wholes = self._wholes(gradients)
        self._model.zero_grad()
        if self._sharding.engine is Engine.MODEL:
            self._model(wholes).backward()
            # Over gloo, PyTorch 2.7 hands on other gradients, which is no fault of an optimizer.
            if not all(map(torch.allclose, (x.grad.full_tensor() for x in self.variables), wholes)):
                raise NotOffered("average the gradients of `fully_shard` here", "PyTorch cannot")
            return
        for i, whole in enumerate(wholes):
            self.variables[i].grad = self._placed(i, whole)

    def read(self) -> list[np.ndarray]:
        return [to_float64(getattr(x.detach(), "full_tensor", x.detach)()) for x in self.variables]

    def _state_dict(self) -> dict[str, Any]:
        """Return the sharded state. PyTorch makes a new optimizer's by a step without gradients."""
        self._model.zero_grad()
        return {"optimizer": state_dict.get_optimizer_state_dict(self._model, self.optimizer)}

    @calling("`torch.distributed.checkpoint.save`")
    @_unwrapped()
    def save(self, folder: Path) -> None:
        checkpoint.save(self._state_dict(), checkpoint_id=folder)

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        weights = self.read()
        with calling("`torch.distributed.checkpoint.load`"), _unwrapped():
            loaded = self._state_dict()
            checkpoint.load(loaded, checkpoint_id=folder)
            state_dict.set_optimizer_state_dict(self._model, self.optimizer, loaded["optimizer"])
        # Users load the model too, which undoes whatever that step did to it.
        self.write(weights)


class TorchTeam(Team):
    adapter = ShardedAdapter

    @staticmethod
    def require_devices(device: str | None, ranks: int) -> None:
        kind = devices.named(device).type
        if kind not in dist.Backend.default_device_backend_map:
            raise NotOffered(f"join ranks on {kind}", "PyTorch cannot")
        count = ranks if kind == "cpu" else torch.get_device_module(kind).device_count()
        if count < ranks:
            raise NotOffered(f"{ranks} ranks need as many cards, of {count}", NO_HARDWARE)

    @staticmethod
    def environment(device: str | None, ranks: int) -> dict[str, str]:
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        return dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], loopback)

    @staticmethod
    def can_fork(device: str | None) -> bool:
        # Neither a device's threads nor a process group survive a fork.
        is_busy = device or devices.accelerator() or dist.is_initialized()
        return sys.platform == "linux" and not is_busy

    @staticmethod
    def join(device: str | None, rank: int, size: int, path: str) -> None:
        # OpenMP's threads are gone after a fork, and would be waited for.
        torch.set_num_threads(1)
        # The optimizer's module may have made a group of its own.
        TorchTeam.leave()
        kind = devices.named(device).type
        if kind != "cpu":
            torch.get_device_module(kind).set_device(devices.named(device))
        backend = dist.Backend.default_device_backend_map[kind]
        store = dist.FileStore(path, size)
        dist.init_process_group(backend, store=store, rank=rank, world_size=size)

    @staticmethod
    def join_alone() -> bool:
        if dist.is_initialized() or IS_GUEST.get():
            return False
        os.environ.update(TorchTeam.environment(None, 1))
        dist.init_process_group(store=dist.HashStore(), rank=0, world_size=1)
        return True

    @staticmethod
    def leave() -> None:
        _mesh.cache_clear()
        if dist.is_initialized():
            dist.destroy_process_group()
