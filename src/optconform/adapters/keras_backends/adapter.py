"""Drive a Keras 3 optimizer through Keras's own API alone."""

from __future__ import annotations

import contextlib
import importlib
import pickle
import sys
from pathlib import Path
from typing import Any, Sequence

import keras
import numpy as np

from ...trial import UNLISTED, Gradient, Weight, is_missing
from .. import base
from ..calls import calling
from ..capabilities import Capability
from . import JIT, files, schedule_of
from .driver import KerasRun, tensor

_BACKEND = keras.backend.backend()


def variable(weight: Weight, start: Any) -> Any:
    """Make a Keras variable whose path is the weight's name."""
    *layers, name = weight.name.split("/")
    with contextlib.ExitStack() as scopes:
        for layer in layers:
            scopes.enter_context(keras.name_scope(layer))
        return keras.Variable(start, dtype=weight.dtype, name=name)


class KerasAdapter(base.Adapter):
    driver = KerasRun
    devices = _BACKEND != "tensorflow" and importlib.import_module(
        "..jax_optax.runtime" if _BACKEND == "jax" else "..pytorch.devices", __package__
    )

    def create_variables(self) -> None:
        name = base.device_name(self.setup)
        self._place = self.devices.named(name)
        self._device = "{}:{}".format(*base.parts_of_device(name or "cpu"))
        if _BACKEND == "jax":
            self.scopes.enter_context(self.devices.configured(self.trial, self._place))
        else:
            self.scopes.enter_context(self.devices.current(self._place))
        with keras.device(self._device):
            self.variables = [variable(x, tensor(x.start, x.dtype)) for x in self.trial.weights]

    def renew(self) -> None:
        native, setup = base.tabulate_schedules(self.trial, _look_up), self.setup
        is_scheduled = setup.rate is Capability.RATE_AS_SCHEDULE
        rate = (
            schedule_of(keras.optimizers.schedules, native["learning_rate"])
            if is_scheduled
            else base.first_learning_rate(self.trial)
        )
        with keras.device(self._device):
            optimizer = self.build(**{**native, "learning_rate": rate})
            if Capability.CONFIG in setup.through:
                with calling("`from_config(get_config())`"):
                    optimizer = type(optimizer).from_config((setup.model or optimizer).get_config())
            self.optimizer = self._outer = optimizer
            if Capability.LOSS_SCALE in setup.through:
                self._outer = keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=8.0)
            with calling("`build`"):
                self._outer.build(self.variables)
        is_compiled = setup.mode.name == JIT.name
        self._compiled = (
            sys.modules["jax"].jit(self._outer.stateless_apply) if is_compiled else None
        )

    def write(self, values: Sequence[np.ndarray]) -> None:
        self._assign(self.variables, values)

    def _assign(self, variables: Sequence[Any], values: Sequence[Any]) -> None:
        with keras.device(self._device):
            for own, x in zip(variables, values):
                own.assign(tensor(x, own.dtype))

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        # The wrapper expects gradients that are still scaled.
        scale = 1.0 if self._outer is self.optimizer else float(self._outer.scale_loss(1.0))
        listed = [(g, v) for g, v in zip(gradients, self.variables) if g is not UNLISTED]
        with keras.device(self._device):
            self._given = [None if is_missing(g) else tensor(scale * g, v.dtype) for g, v in listed]
            if self._compiled:
                return self._step_without_state(self._compiled)
            with calling("`apply`"):
                self._outer.apply(list(self._given), [variable for _, variable in listed])

    def _step_without_state(self, apply: Any) -> None:
        state, weights = self._outer.variables, self.variables
        with calling("the compiled `stateless_apply`"):
            ends = apply([v.value for v in state], self._given, [v.value for v in weights])
        for own, value in zip([*weights, *state], [*ends[0], *ends[1]]):
            own.assign(value)

    @calling("`finalize_variable_values`")
    def finalize(self) -> None:
        self.optimizer.finalize_variable_values(self.variables)

    def read(self) -> list[np.ndarray]:
        return list(map(_to_float64, self.variables))

    def last_gradients(self) -> list[np.ndarray]:
        return [_to_float64(gradient) for gradient in self._given if gradient is not None]

    def settable(self) -> list[str]:
        return ["learning_rate"]

    def change(self, group: int, name: str, value: Any) -> None:
        self.set_rate(value)

    def set_rate(self, rate: float) -> None:
        with keras.device(self._device), calling("setting `learning_rate`"):
            self.optimizer.learning_rate = rate

    def iterations(self) -> int:
        return int(_to_float64(self.optimizer.iterations))

    def typed_state(self) -> list[tuple[np.ndarray, str]]:
        return [
            (_to_float64(x), base.dtype_name(x.dtype, int(np.prod(x.shape))))
            for x in self.optimizer.variables
        ]

    def named_state(self, variable: int) -> dict[str, np.ndarray]:
        return dict(zip((x.name for x in self.optimizer.variables), self.state()))

    def set_state(self, position: int, value: np.ndarray) -> None:
        self._assign([self.optimizer.variables[position]], [value])

    def save(self, folder: Path) -> None:
        if self.setup.through & files.FILES:
            return files.save(self.optimizer, self.variables, folder, self.setup.through)
        store: dict[str, Any] = {}
        with calling("`save_own_variables`"):
            self.optimizer.save_own_variables(store)
        (folder / "state").write_bytes(pickle.dumps(store))

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        if self.setup.through & files.FILES:
            with keras.device(self._device):
                self.optimizer, self.variables = files.load(
                    self.optimizer, self.variables, folder, self.setup.through
                )
            self._outer = self.optimizer
            return
        with keras.device(self._device), calling("`load_own_variables`"):
            self.optimizer.load_own_variables(pickle.loads((folder / "state").read_bytes()))

    def misplaced(self) -> list[str]:
        held = [*self.variables, *(v for v in self.optimizer.variables if v.shape)]
        places = {variable.path: variable.value.device for variable in held}
        return [f"{name} is on {place}" for name, place in places.items() if place != self._place]


def _look_up(table: np.ndarray, step: Any) -> Any:
    index = keras.ops.clip(keras.ops.cast(step, "int32"), 0, len(table) - 1)
    return keras.ops.take(keras.ops.convert_to_tensor(table, "float32"), index)


def _to_float64(values: Any) -> np.ndarray:
    return np.array(keras.ops.convert_to_numpy(values), np.float64)
