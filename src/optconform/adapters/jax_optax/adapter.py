"""An optax `GradientTransformation`."""

from __future__ import annotations

import contextlib
import functools
import pickle
from pathlib import Path
from typing import Any, Collection, Sequence

import jax
import numpy as np
import optax

from ...analysis.trial import Gradient, Trial
from .. import base
from ..calls import calling
from . import JIT, compiling, devices
from .loss import loss_arguments

_FEW_SHAPES = 4
_SCRIPT = """\
{x64}def train(steps):
    def arrays(values):
        return [jax.numpy.asarray(x, "{dtype}") for x in values]

    optimizer = {optimizer}
    state = optimizer.init(arrays(steps[0][0]))
    for weights, gradients in steps:
        updates, state = {update}(arrays(gradients), state, arrays(weights))
    return optax.apply_updates(arrays(weights), updates)
"""
_RUN = {
    "start": """\
def __init__(self, make, weights, dtype, jit=False):
    self.make, self.dtype, self.jit, self.weights = make, dtype, jit, weights
    self.renew()

def arrays(self, values):
    return [jax.numpy.asarray(x, self.dtype) for x in values]

def renew(self):
    optimizer, self.weights = self.make(), self.arrays(self.weights)
    self.state = optimizer.init(self.weights)
    self.update = jax.jit(optimizer.update) if self.jit else optimizer.update

def read(self):
    return [np.asarray(x, float) for x in self.weights]
""",
    "step": """\
def step(self, seed, gradients):
    updates, self.state = self.update(self.arrays(gradients), self.state, self.weights)
    self.weights = optax.apply_updates(self.weights, updates)
""",
    "save": """\
def save(self):
    return jax.tree.leaves(self.state)
""",
    "restore": """\
def restore(self, weights, leaves):
    self.weights = self.arrays(weights)
    self.state = jax.tree.unflatten(jax.tree.structure(self.state), leaves)
""",
}


def _to_float64(arrays: Sequence[Any]) -> list[np.ndarray]:
    return [_as_numbers(array).astype(np.float64) for array in arrays]


def _as_numbers(array: Any) -> np.ndarray:
    is_key = jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)


class OptaxAdapter(base.Adapter):
    def __init__(self, build: base.Build, trial: Trial, setup: base.Setup) -> None:
        self._device = devices.named(base.device_name(setup))
        self._scopes = contextlib.ExitStack()
        self._scopes.enter_context(compiling.configured(trial, self._device))
        self._dtypes = [jax.numpy.dtype(weight.dtype) for weight in trial.weights]
        self._weights = self._arrays([weight.start for weight in trial.weights])
        self._build, self._trial, self._setup = build, trial, setup
        try:
            self.renew()
        except BaseException:
            self.close()
            raise

    def renew(self) -> None:
        self.optimizer = self._build(**base.tabulate_schedules(self._trial, self._look_up))
        with jax.default_device(self._device), calling("`init`"):
            state = self._first_state()
        self._state = self._placed_state(state)
        apply = functools.partial(self._apply, self.optimizer)
        self._update = compiling.jit(apply, self._device) if self._is_compiled else apply

    @property
    def _is_compiled(self) -> bool:
        return self._setup.mode.name == JIT.name

    def _first_state(self) -> Any:
        # Run op by op, `init` compiles once for each shape. But it need not be traceable.
        has_many = len({x.shape for x in self._weights}) > _FEW_SHAPES
        if has_many and self._is_compiled and not self._setup.sharding:
            with contextlib.suppress(Exception):
                return compiling.jit(self.optimizer.init, self._device)(self._weights)
        return self.optimizer.init(self._weights)

    @staticmethod
    def _look_up(table: np.ndarray, step: Any) -> Any:
        # optax's own schedules take a count of any dtype.
        return jax.numpy.asarray(table)[jax.numpy.asarray(step, "int32")]

    def _arrays(self, values: Sequence[np.ndarray]) -> list[Any]:
        typed = [np.asarray(x).astype(dtype) for x, dtype in zip(values, self._dtypes)]
        return self._placed(typed)

    def _placed(self, weights: list[Any]) -> list[Any]:
        return list(jax.device_put(weights, self._device))

    def _placed_state(self, state: Any) -> Any:
        return jax.device_put(state, self._device)

    def _apply(self, optimizer: Any, gradients: Any, state: Any, weights: Any) -> tuple[Any, Any]:
        more = loss_arguments(weights, gradients) if self._setup.habit else {}
        updates, state = optimizer.update(gradients, state, weights, **more)
        return optax.apply_updates(weights, updates), state

    def write(self, values: Sequence[np.ndarray]) -> None:
        self._weights = self._arrays(values)

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        arrays = self._arrays(gradients)
        with jax.default_device(self._device), calling("`update`"):
            self._weights, self._state = self._update(arrays, self._state, self._weights)

    def read(self) -> list[np.ndarray]:
        return _to_float64(self._weights)

    def state(self) -> list[np.ndarray]:
        return _to_float64(jax.tree.leaves(self._state))

    def state_dtypes(self) -> list[str]:
        arrays = map(_as_numbers, jax.tree.leaves(self._state))
        return [base.dtype_name(x.dtype.name, x.size) for x in arrays]

    def set_state(self, position: int, value: np.ndarray) -> None:
        leaves, tree = jax.tree.flatten(self._state)
        leaves[position] = jax.device_put(
            value.astype(np.asarray(leaves[position]).dtype), self._device
        )
        self._state = jax.tree.unflatten(tree, leaves)

    def save(self, folder: Path) -> None:
        (folder / "state").write_bytes(pickle.dumps(jax.device_get(jax.tree.leaves(self._state))))

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        leaves = jax.device_put(pickle.loads((folder / "state").read_bytes()), self._device)
        self._state = jax.tree.unflatten(jax.tree.structure(self._state), leaves)

    def misplaced(self) -> list[str]:
        arrays = jax.tree.leaves((self._weights, self._state))
        places = {device for array in arrays for device in array.devices()}
        return [f"an array is on {device}" for device in places - {self._device}]

    @classmethod
    def locate(cls, name: str) -> str:
        return devices.description(devices.named(name))

    @classmethod
    def accelerator(cls) -> str | None:
        return devices.accelerator()

    @classmethod
    def device_scope(cls, name: str) -> str | None:
        return 'jax.default_device(jax.devices("{}")[{}])'.format(*base.parts_of_device(name))

    @classmethod
    def script(cls, optimizer: str, dtype: str, setup: base.Setup) -> tuple[list[str], str]:
        update = "jax.jit(optimizer.update)" if setup.mode is JIT else "optimizer.update"
        x64 = 'jax.config.update("jax_enable_x64", True)\n\n\n' * (dtype == "float64")
        source = _SCRIPT.format(optimizer=optimizer, dtype=dtype, x64=x64, update=update)
        return ["import jax", "import optax"], source

    @classmethod
    def runs(cls, methods: Collection[str], setups: Sequence[base.Setup]) -> tuple[list[str], str]:
        return ["import jax", "import optax"], base.class_of("OptaxRun", _RUN, methods)

    def run_call(self) -> tuple[str, list[str]] | None:
        options = ["jit=True"] if self._setup.mode is JIT else []
        return ("OptaxRun", options) if base.is_plain(self._setup) else None

    def close(self) -> None:
        self._scopes.close()
        if not self._is_compiled:
            compiling.release_code_if_crowded()
