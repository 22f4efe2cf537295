"""Drive a Keras 3 optimizer through Keras's own API alone."""

from __future__ import annotations

import contextlib
import importlib
import pickle
from pathlib import Path
from typing import Any, Collection, Sequence

import keras
import numpy as np

from ...analysis.trial import UNLISTED, Gradient, Trial, Weight, is_missing
from .. import base
from ..calls import calling
from ..capabilities import Capability
from . import JIT, devices

_SCRIPT = """\
# Run this with {settings}.
def train(steps):
    variables = [keras.Variable(np.array(x), dtype="{dtype}") for x in steps[0][0]]
    optimizer = {optimizer}
    optimizer.build(variables)
    for weights, gradients in steps:
        for variable, x in zip(variables, weights):
            variable.assign(np.array(x))
        gradients = [g and keras.ops.convert_to_tensor(np.array(g), "{dtype}") for g in gradients]
        optimizer.apply(gradients, variables)
    return [keras.ops.convert_to_numpy(variable).astype(float) for variable in variables]
"""
_RUN = {
    "start": """\
def __init__(self, make, weights, dtype, through_config=False):
    self.make, self.dtype, self.through_config = make, dtype, through_config
    self.variables = [keras.Variable(self.tensor(x), dtype=dtype) for x in weights]
    self.renew()

def tensor(self, x):
    return keras.ops.cast(keras.ops.convert_to_tensor(np.asarray(x, "float32")), self.dtype)

def renew(self):
    self.optimizer = self.make()
    if self.through_config:
        self.optimizer = type(self.optimizer).from_config(self.optimizer.get_config())
    self.optimizer.build(self.variables)

def read(self):
    return [keras.ops.convert_to_numpy(x).astype(float) for x in self.variables]
""",
    "step": """\
def step(self, seed, gradients):
    self.optimizer.apply([g if g is None else self.tensor(g) for g in gradients], self.variables)
""",
    "save": """\
def save(self):
    store = {}
    self.optimizer.save_own_variables(store)
    return store
""",
    "restore": """\
def restore(self, weights, store):
    for variable, x in zip(self.variables, weights):
        variable.assign(self.tensor(x))
    self.optimizer.load_own_variables(store)
""",
}


class KerasAdapter(base.Adapter):
    def __init__(self, build: base.Build, trial: Trial, setup: base.Setup) -> None:
        self._build, self._trial, self._setup = build, trial, setup
        self._backend = importlib.import_module(keras.backend.backend())
        self._is_jax = keras.backend.backend() == "jax"
        self._place = devices.of_backend().named(base.device_name(setup))
        self._device = devices.spelled(base.device_name(setup))
        self._open = contextlib.ExitStack()
        if self._is_jax:
            from ..jax_optax.compiling import configured

            self._open.enter_context(configured(trial, self._place))
        try:
            with keras.device(self._device):
                self._variables = list(map(self._variable, trial.weights))
            self.renew()
        except BaseException:
            self.close()
            raise

    def _variable(self, weight: Weight) -> Any:
        *layers, name = weight.name.split("/")
        with contextlib.ExitStack() as scopes:
            for layer in layers:
                scopes.enter_context(keras.name_scope(layer))
            return keras.Variable(
                _tensor(weight.start, weight.dtype), dtype=weight.dtype, name=name
            )

    def renew(self) -> None:
        native, setup = base.tabulate_schedules(self._trial, _look_up), self._setup
        is_scheduled = setup.rate is Capability.RATE_AS_SCHEDULE
        rate = _Schedule(native["learning_rate"]) if is_scheduled else base.first_rate(self._trial)
        with keras.device(self._device):
            optimizer = self._build(**{**native, "learning_rate": rate})
            if Capability.CONFIG in setup.through:
                with calling("`from_config(get_config())`"):
                    optimizer = type(optimizer).from_config((setup.model or optimizer).get_config())
            self.optimizer = self._outer = optimizer
            if Capability.LOSS_SCALE in setup.through:
                self._outer = keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=8.0)
            with calling("`build`"):
                self._outer.build(self._variables)
        is_compiled = setup.mode.name == JIT.name
        self._compiled = self._backend.jit(self._outer.stateless_apply) if is_compiled else None

    def write(self, values: Sequence[np.ndarray]) -> None:
        self._assign(self._variables, values)

    def _assign(self, variables: Sequence[Any], values: Sequence[Any]) -> None:
        with keras.device(self._device):
            for variable, x in zip(variables, values):
                variable.assign(_tensor(x, variable.dtype))

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        # The wrapper expects gradients that are still scaled.
        scale = 1.0 if self._outer is self.optimizer else float(self._outer.scale_loss(1.0))
        listed = [(g, v) for g, v in zip(gradients, self._variables) if g is not UNLISTED]
        with keras.device(self._device):
            self._given = [
                None if is_missing(g) else _tensor(scale * g, v.dtype) for g, v in listed
            ]
            if self._compiled:
                return self._step_without_state(self._compiled)
            with calling("`apply`"):
                self._outer.apply(list(self._given), [variable for _, variable in listed])

    def _step_without_state(self, apply: Any) -> None:
        state, weights = self._outer.variables, self._variables
        with calling("the compiled `stateless_apply`"):
            ends = apply([v.value for v in state], self._given, [v.value for v in weights])
        for variable, value in zip([*weights, *state], [*ends[0], *ends[1]]):
            variable.assign(value)

    def read(self) -> list[np.ndarray]:
        return list(map(_to_float64, self._variables))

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

    def state(self) -> list[np.ndarray]:
        return list(map(_to_float64, self.optimizer.variables))

    def state_dtypes(self) -> list[str]:
        return [base.dtype_name(x.dtype, int(np.prod(x.shape))) for x in self.optimizer.variables]

    def set_state(self, position: int, value: np.ndarray) -> None:
        self._assign([self.optimizer.variables[position]], [value])

    def save(self, folder: Path) -> None:
        store: dict[str, Any] = {}
        with calling("`save_own_variables`"):
            self.optimizer.save_own_variables(store)
        (folder / "state").write_bytes(pickle.dumps(store))

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        with keras.device(self._device), calling("`load_own_variables`"):
            self.optimizer.load_own_variables(pickle.loads((folder / "state").read_bytes()))

    def misplaced(self) -> list[str]:
        held = [*self._variables, *(v for v in self.optimizer.variables if v.shape)]
        places = {variable.path: variable.value.device for variable in held}
        return [f"{name} is on {place}" for name, place in places.items() if place != self._place]

    @classmethod
    def locate(cls, name: str) -> str:
        return str(devices.of_backend().description(devices.of_backend().named(name)))

    @classmethod
    def accelerator(cls) -> str | None:
        found: str | None = devices.of_backend().accelerator()
        return found

    @classmethod
    def script(cls, optimizer: str, dtype: str, setup: base.Setup) -> tuple[list[str], str]:
        backend = keras.backend.backend()
        x64 = " and JAX_ENABLE_X64=1" * (backend == "jax" and dtype == "float64")
        source = _SCRIPT.format(
            optimizer=optimizer, dtype=dtype, settings=f"KERAS_BACKEND={backend}{x64}"
        )
        return ["import numpy as np", "import keras"], source

    @classmethod
    def runs(cls, methods: Collection[str], setups: Sequence[base.Setup]) -> tuple[list[str], str]:
        return ["import keras"], base.class_of("KerasRun", _RUN, methods)

    def run_call(self) -> tuple[str, list[str]] | None:
        through = self._setup.through & {Capability.CONFIG}
        options = ["through_config=True"] if through else []
        is_told = base.is_plain(self._setup, through=through, model=self._setup.model)
        return ("KerasRun", options) if is_told else None

    def close(self) -> None:
        self._open.close()


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, function: Any) -> None:
        self._function = function

    def __call__(self, step: Any) -> Any:
        return self._function(step)


def _look_up(table: np.ndarray, step: Any) -> Any:
    index = keras.ops.clip(keras.ops.cast(step, "int32"), 0, len(table) - 1)
    return keras.ops.take(keras.ops.convert_to_tensor(table, "float32"), index)


def _tensor(values: np.ndarray, dtype: str) -> Any:
    # Not every backend takes bfloat16 from NumPy.
    array = np.array(values, "float32" if dtype == "bfloat16" else dtype)
    return keras.ops.cast(keras.ops.convert_to_tensor(array, array.dtype.name), dtype)


def _to_float64(tensor: Any) -> np.ndarray:
    return np.array(keras.ops.convert_to_numpy(tensor), np.float64)
