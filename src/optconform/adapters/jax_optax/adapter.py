"""Drive an optax `GradientTransformation`."""

from __future__ import annotations

import contextlib
import functools
import pickle
from pathlib import Path
from typing import Any, Sequence

import jax
import numpy as np
import optax

from ...trial import Gradient
from .. import base
from ..calls import calling
from . import JIT, runtime
from .driver import OptaxRun, update, with_loss

_FEW_SHAPES = 4


def _as_numbers(array: Any) -> np.ndarray:
    is_key = jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)


class OptaxAdapter(base.Adapter):
    driver, devices = OptaxRun, runtime
    device_scope = 'jax.default_device(jax.devices("{0.platform}")[{0.id}])'
    # Where each weight lies, if they are sharded.
    _places: Any = None

    def create_variables(self) -> None:
        self._device = runtime.named(base.device_name(self.setup))
        self._is_compiled = self.setup.mode.name == JIT.name
        self.scopes.enter_context(runtime.configured(self.trial, self._device))
        if not self._is_compiled:
            self.scopes.enter_context(runtime.releasing_code())
        self.write([weight.start for weight in self.trial.weights])

    def renew(self) -> None:
        self.optimizer = self.build(**base.tabulate_schedules(self.trial, self._look_up))
        with jax.default_device(self._device), calling("`init`"):
            state = self._first_state()
        # Sharded state lies where `init` has put it.
        self.opt_state = state if self._places else jax.device_put(state, self._device)
        apply = functools.partial(update, self.optimizer, self.setup.requirement and with_loss)
        self._update = runtime.jit(apply, self._device) if self._is_compiled else apply

    def _first_state(self) -> Any:
        # Run op by op, `init` compiles once for each shape. But it need not be traceable.
        has_many = len({x.shape for x in self.variables}) > _FEW_SHAPES
        if has_many and self._is_compiled and not self.setup.sharding:
            with contextlib.suppress(Exception):
                return runtime.jit(self.optimizer.init, self._device)(self.variables)
        return self.optimizer.init(self.variables)

    @staticmethod
    def _look_up(table: np.ndarray, step: Any) -> Any:
        # optax's own schedules take a count of any dtype.
        return jax.numpy.asarray(table)[jax.numpy.asarray(step, "int32")]

    def _arrays(self, values: Sequence[np.ndarray]) -> list[Any]:
        dtypes = (jax.numpy.dtype(weight.dtype) for weight in self.trial.weights)
        typed = [np.asarray(x).astype(dtype) for x, dtype in zip(values, dtypes)]
        return list(jax.device_put(typed, self._places or self._device))

    def write(self, values: Sequence[np.ndarray]) -> None:
        self.variables = self._arrays(values)

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        arrays = self._arrays(gradients)
        with jax.default_device(self._device), calling("`update`"):
            self.variables, self.opt_state = self._update(arrays, self.opt_state, self.variables)

    def read(self) -> list[np.ndarray]:
        return [np.asarray(x).astype(float) for x in self.variables]

    @calling("`schedule_free_eval_params`")
    def evaluation_weights(self) -> list[np.ndarray]:
        if hasattr(self.opt_state, "z") and hasattr(self.opt_state, "b1"):
            self.variables = optax.contrib.schedule_free_eval_params(self.opt_state, self.variables)
        return self.read()

    def typed_state(self) -> list[tuple[np.ndarray, str]]:
        arrays = map(_as_numbers, jax.tree.leaves(self.opt_state))
        return [(x.astype(float), base.dtype_name(x.dtype.name, x.size)) for x in arrays]

    def named_state(self, variable: int) -> dict[str, np.ndarray]:
        """Return one variable's state. A leaf's path ends with a name and the variable's index."""
        paths = [path for path, _ in jax.tree_util.tree_leaves_with_path(self.opt_state)]
        return {
            jax.tree_util.keystr(path[-2:-1]).strip(".[']"): x
            for path, x in zip(paths, self.state())
            if path and getattr(path[-1], "idx", None) == variable
        }

    def set_state(self, position: int, value: np.ndarray) -> None:
        leaves, tree = jax.tree.flatten(self.opt_state)
        leaves[position] = jax.device_put(
            value.astype(np.asarray(leaves[position]).dtype), self._device
        )
        self.opt_state = jax.tree.unflatten(tree, leaves)

    def replace_state(self, state: Any) -> None:
        self.opt_state = state

    def save(self, folder: Path) -> None:
        (folder / "state").write_bytes(
            pickle.dumps(jax.device_get(jax.tree.leaves(self.opt_state)))
        )

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        leaves = jax.device_put(pickle.loads((folder / "state").read_bytes()), self._device)
        self.opt_state = jax.tree.unflatten(jax.tree.structure(self.opt_state), leaves)

    def misplaced(self) -> list[str]:
        arrays = jax.tree.leaves((self.variables, self.opt_state))
        places = {device for array in arrays for device in array.devices()}
        return [f"an array is on {device}" for device in places - {self._device}]
