"""Drive a transformation on a mesh, whose devices all belong to one process."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any, Sequence, cast

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ...errors import NO_HARDWARE, Failure, NotOffered
from ...trial import Gradient
from ..base import Sharding, Team
from ..calls import calling
from . import runtime
from .adapter import OptaxAdapter


class ShardedAdapter(OptaxAdapter):
    def create_variables(self) -> None:
        sharding, trial = cast(Sharding, self.setup.sharding), self.trial
        if not sharding.is_even(trial):
            raise NotOffered("shard an array unevenly", "JAX cannot")
        own = jax.devices(runtime.named(self.setup.place).platform)[: sharding.ranks]
        mesh = Mesh(np.reshape(own, sharding.mesh), tuple("xy"[: len(sharding.mesh)]))
        self._places = [
            NamedSharding(mesh, _spec(mesh, sharding.axes(i, weight.shape), len(weight.shape)))
            for i, weight in enumerate(trial.weights)
        ]
        super().create_variables()

    def read(self) -> list[np.ndarray]:
        for weight in self.variables:
            whole = np.asarray(weight)
            if any(x.data.tobytes() != whole[x.index].tobytes() for x in weight.addressable_shards):
                raise Failure("the devices hold different copies of one weight")
        return super().read()

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        leaves, tree = jax.tree.flatten(self.opt_state)
        with calling("putting the saved state on the new mesh"):
            saved = pickle.loads((folder / "state").read_bytes())
            places = (x.sharding if getattr(x, "committed", False) else None for x in leaves)
            self.opt_state = tree.unflatten(map(jax.device_put, saved, places))


def _spec(mesh: Any, axes: Sequence[int | None], rank: int) -> Any:
    over = (tuple(x for x, axis in zip(mesh.axis_names, axes) if axis == k) for k in range(rank))
    return PartitionSpec(*(names or None for names in over))


class JaxTeam(Team):
    adapter = ShardedAdapter

    @staticmethod
    def require_devices(device: str | None, ranks: int) -> None:
        platform = runtime.named(device).platform
        count = ranks if platform == "cpu" else jax.device_count(platform)
        if count < ranks:
            raise NotOffered(f"{ranks} ranks need as many cards, of {count}", NO_HARDWARE)

    @staticmethod
    def environment(device: str | None, ranks: int) -> dict[str, str]:
        return {"JAX_NUM_CPU_DEVICES": str(ranks + 1)}
