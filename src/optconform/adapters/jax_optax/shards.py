"""Drive a transformation on a mesh, whose devices all belong to one process."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any, Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ...analysis.errors import NotRun, SkipKind, Violation
from ...analysis.trial import Gradient, Trial
from .. import base
from ..calls import calling
from ..shards import Team
from . import devices
from .adapter import OptaxAdapter


class ShardedAdapter(OptaxAdapter):
    def __init__(self, build: base.Build, trial: Trial, setup: base.Setup) -> None:
        sharding = setup.sharding
        assert sharding
        if not sharding.is_even(trial):
            raise NotRun(SkipKind.FRAMEWORK, "shard an array unevenly", "JAX")
        own = jax.devices(devices.named(setup.place).platform)[: sharding.ranks]
        mesh = Mesh(np.reshape(own, sharding.mesh), tuple("xy"[: len(sharding.mesh)]))
        self._places = [
            NamedSharding(mesh, _spec(mesh, sharding.axes(i, weight.shape), len(weight.shape)))
            for i, weight in enumerate(trial.weights)
        ]
        super().__init__(build, trial, setup)

    def _placed(self, weights: list[Any]) -> list[Any]:
        return list(jax.device_put(weights, self._places))

    def _placed_state(self, state: Any) -> Any:
        """It lies where `init` has put it."""
        return state

    def read(self) -> list[np.ndarray]:
        for weight in self._weights:
            whole = np.asarray(weight)
            if any(x.data.tobytes() != whole[x.index].tobytes() for x in weight.addressable_shards):
                raise Violation("the devices hold different copies of one weight")
        return super().read()

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        leaves, tree = jax.tree.flatten(self._state)
        with calling("putting the saved state on the new mesh"):
            saved = pickle.loads((folder / "state").read_bytes())
            self._state = tree.unflatten(map(_placed_like, saved, leaves))


def _spec(mesh: Any, axes: Sequence[int | None], rank: int) -> Any:
    over = (tuple(x for x, axis in zip(mesh.axis_names, axes) if axis == k) for k in range(rank))
    return PartitionSpec(*(names or None for names in over))


def _placed_like(saved: Any, new: Any) -> Any:
    return jax.device_put(saved, new.sharding if getattr(new, "committed", False) else None)


class JaxTeam(Team):
    adapter = ShardedAdapter

    @staticmethod
    def processes(ranks: int) -> int:
        return 1

    @staticmethod
    def require_devices(device: str | None, ranks: int) -> None:
        platform = devices.named(device).platform
        count = ranks if platform == "cpu" else jax.device_count(platform)
        if count < ranks:
            raise NotRun(SkipKind.NO_HARDWARE, f"{ranks} ranks need as many cards, of {count}")

    @staticmethod
    def environment(device: str | None, ranks: int) -> dict[str, str]:
        return {"JAX_NUM_CPU_DEVICES": str(ranks + 1), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
