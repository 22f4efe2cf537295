"""Drive a `torch.optim.Optimizer`."""

from __future__ import annotations

import contextlib
import copy
import itertools
import pickle
import re
from pathlib import Path
from typing import Any, Collection, Mapping, Sequence

import numpy as np
import torch

from optconform.contract.spelling import signatures
from optconform.reference import SparseGradient
from optconform.reference.fields import with_values

from ...analysis.errors import NotRun, SkipKind, Violation
from ...analysis.life import Group
from ...analysis.trial import Gradient, Trial, is_missing
from .. import base
from ..calls import calling
from ..capabilities import Capability
from . import devices, groups, handing, script, stepping, tensors
from .tensors import to_float64


class TorchAdapter(base.Adapter):
    def __init__(self, build: base.Build, trial: Trial, setup: base.Setup) -> None:
        self._device = self._device_for(setup)
        self._build, self._trial, self._setup = build, trial, setup
        self._dtypes = [getattr(torch, weight.dtype) for weight in trial.weights]
        self._is_complex = Capability.COMPLEX in setup.through
        self._parameters = self._make_parameters()
        self._found_keys: groups.GroupKeys | None = None
        self._steps, self._is_slight = 0, stepping.is_slight(trial)
        self._wrong_loss: str | None = None
        # For all of its life, as setting this takes longer than some steps.
        with contextlib.ExitStack() as scope:
            scope.enter_context(stepping.uncompiled())
            self.renew()
            self._scope = scope.pop_all()

    def close(self) -> None:
        self._scope.close()

    def _device_for(self, setup: base.Setup) -> Any:
        if setup.device is Capability.GPU and not torch.cuda.is_available():
            raise NotRun(SkipKind.NO_HARDWARE, "PyTorch sees no GPU")
        return devices.named(base.device_name(setup))

    def _make_parameters(self) -> list[Any]:
        layout, weights = self._setup.layout, self._trial.weights
        with devices.offering(
            self._device, f"hold {'such a layout' if layout else weights[0].dtype}"
        ):
            starts = map(self._tensor, (weight.start for weight in weights), self._dtypes)
            self._views = [tensors.as_weight(start, layout) for start in starts]
            if layout:
                tensors.has_intact_surroundings(self._views[0])
            return list(map(torch.nn.Parameter, self._views))

    def _tensor(self, values: np.ndarray, dtype: Any) -> Any:
        # Quicker than `torch.tensor`. The copy is aligned and resizable, as users' tensors are.
        tensor = torch.from_numpy(np.array(values)).to(self._device, dtype, copy=True)
        return torch.view_as_complex(tensor) if self._is_complex else tensor

    def renew(self) -> None:
        setup, rate = self._setup, base.first_rate(self._trial)
        self.optimizer = self._built(self._groups())
        # A class can take an argument through **kwargs, and then drop it.
        for flag in filter(setup.mode.arguments.get, setup.mode.arguments):
            named = next(signatures(type(self.optimizer)))
            if flag not in named and not self.optimizer.param_groups[0].get(flag, True):
                raise NotRun(SkipKind.NOT_OFFERED, flag)
        self.train(True)
        self._scheduler = None
        if setup.rate is Capability.RATE_AS_SCHEDULE:
            schedule, schedulers = self._trial.settings.learning_rate, torch.optim.lr_scheduler
            with calling("`LambdaLR`"):
                self._scheduler = schedulers.LambdaLR(self.optimizer, lambda t: schedule(t) / rate)
        if Capability.COMPILE in setup.through:
            stepping.compile_step(self.optimizer)

    def _built(self, parameters: list[Any]) -> Any:
        native = base.tabulate_schedules(self._trial, lambda table, step: float(table[int(step)]))
        rate, as_tensor = (
            base.first_rate(self._trial),
            self._setup.rate is Capability.RATE_AS_TENSOR,
        )
        native["learning_rate"] = torch.tensor(rate) if as_tensor else rate
        with stepping.default_dtype(self._setup.default_dtype):
            return self._build(parameters, **native, lr_multiplier=None)

    def _groups(self) -> list[Any]:
        if self._setup.groups:
            first, *others = map(self._native_group, self._setup.groups)
            # A function that makes groups of its own takes only a list of weights.
            return [first, *others] if others or len(first) > 1 else list(first["params"])
        if not self._trial.settings.lr_multiplier:
            return list(self._parameters)
        # Parameter groups are this API's per-variable rates.
        rates = self._multiplied(base.first_rate(self._trial))
        return [{"params": [x], "lr": rate} for x, rate in zip(self._parameters, rates)]

    def _multiplied(self, rate: float) -> list[float]:
        """Each weight's learning rate, which is `rate` times its multiplier if it has one."""
        settings = with_values(self._trial.settings, learning_rate=rate)
        return [settings.for_variable(weight.name).learning_rate for weight in self._trial.weights]

    def _native_group(self, group: Group) -> dict[str, Any]:
        parameters = [self._parameters[i] for i in group.variables]
        return {"params": parameters, **self.entries(group.settings)}

    def entries(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        return self._keys.entries(settings) if settings else {}

    def group_settings(self) -> list[dict[str, str]]:
        return [
            {key: repr(value) for key, value in group.items() if key != "params"}
            for group in self.optimizer.param_groups
        ]

    @property
    def evaluates(self) -> bool:
        return all(callable(getattr(self.optimizer, name, None)) for name in ("train", "eval"))

    def train(self, is_on: bool) -> None:
        if self.evaluates:
            name = "train" if is_on else "eval"
            with calling(f"`{name}`"):
                getattr(self.optimizer, name)()

    @property
    def _keys(self) -> groups.GroupKeys:
        if self._found_keys is None:
            shapes = (weight.shape for weight in self._trial.weights[:2])
            sample = self._built(handing.samples(self._device, *shapes))
            self._found_keys = groups.GroupKeys(sample.param_groups[0], self._trial.settings)
        return self._found_keys

    def settable(self) -> list[str]:
        return self._keys.settable

    def change(self, group: int, name: str, value: Any) -> None:
        self._keys.assign(self.optimizer.param_groups[group], name, value)

    def set_rate(self, rate: float) -> None:
        # With multipliers, each weight has a group of its own.
        has_multipliers = bool(self._trial.settings.lr_multiplier)
        rates = self._multiplied(rate) if has_multipliers else itertools.repeat(rate)
        for group, own in zip(self.optimizer.param_groups, rates):
            groups.assign(group, "lr", own)

    def add_group(self, group: Group) -> None:
        native = self._native_group(group)
        with calling("`add_param_group`"):
            self.optimizer.add_param_group(native)
        # Where each group notes its own mode, a new one is not training yet.
        self.train(True)

    def write(self, values: Sequence[np.ndarray]) -> None:
        with torch.no_grad():
            for parameter, dtype, x in zip(self._parameters, self._dtypes, values):
                parameter.copy_(self._tensor(x, dtype))

    def read(self) -> list[np.ndarray]:
        if self._setup.layout and not all(map(tensors.has_intact_surroundings, self._views)):
            raise Violation("a step wrote outside the slice that is its weight")
        return [to_float64(parameter) for parameter in self._parameters]

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        self._give(gradients)
        through, self._steps = self._setup.through, self._steps + 1
        moves = self._steps - self._trial.settings.quiet_steps
        is_compiled = Capability.COMPILE in through
        compiling = stepping.compiling(moves) if is_compiled else contextlib.nullcontext()
        threads = stepping.on_one_thread(self._is_slight)
        with compiling, threads, stepping.default_dtype(self._setup.default_dtype):
            if Capability.CLOSURE in through:
                self._wrong_loss = stepping.with_closure(self.optimizer, self._parameters)
            elif Capability.LOSS_SCALE in through:
                stepping.through_scaler(self.optimizer, self._parameters, self._steps % 2 == 0)
            else:
                stepping.plainly(self.optimizer, self._parameters, self._setup.habit)
        if self._scheduler:
            with calling("`LambdaLR.step`"):
                self._scheduler.step()
        if self._device.type in devices.RECORDING:
            state = [holder[key] for holder, key in self._entries()]
            with calling("`step`"):
                devices.end_step(self._device, [*self._parameters, *state])

    def _give(self, gradients: Sequence[Gradient]) -> None:
        for parameter, dtype, gradient in zip(self._parameters, self._dtypes, gradients):
            if isinstance(gradient, SparseGradient):
                indices = self._tensor(gradient.indices[None], torch.int64)
                values = self._tensor(gradient.values, dtype)
                with devices.offering(self._device, "hold sparse gradients"):
                    parameter.grad = torch.sparse_coo_tensor(indices, values, parameter.shape)
            elif is_missing(gradient):
                parameter.grad = None
            else:
                parameter.grad = tensors.as_gradient(
                    self._tensor(gradient, dtype), self._setup.layout
                )
        self._given = [parameter.grad for parameter in self._parameters]

    def overflow(self) -> None:
        # Only one element overflows, and the whole step must be skipped.
        gradients = [np.ones(weight.shape) for weight in self._trial.weights]
        gradients[1].flat[-1] = np.inf
        self._give(gradients)
        stepping.through_scaler(self.optimizer, self._parameters, unscale_first=False)

    def overwrite_gradients(self) -> None:
        for given in self._given:
            if given is not None:
                given.zero_()

    def last_gradients(self) -> list[np.ndarray]:
        found = []
        for parameter, given in zip(self._parameters, self._given):
            if given is not None:
                # A port may release a gradient, or put an equal one in its place.
                now = parameter.grad
                g = given if now is None or torch.equal(now.to_dense(), given.to_dense()) else now
                found.append(to_float64(g._values() if g.is_sparse else g))
        return found

    def _entries(self) -> list[tuple[dict[str, Any], str]]:
        """Each number or tensor in the state, then in the groups and on the optimizer itself."""
        states = [self.optimizer.state.get(parameter, {}) for parameter in self._parameters]
        others = [state for key, state in self.optimizer.state.items() if not torch.is_tensor(key)]
        holders = [*states, *others, *self.optimizer.param_groups, vars(self.optimizer)]
        return [
            (holder, key)
            for holder in holders
            if isinstance(holder, dict)
            for key, value in holder.items()
            if isinstance(value, (torch.Tensor, int, float))
            and not getattr(value, "is_sparse", False)
        ]

    def state(self) -> list[np.ndarray]:
        return [to_float64(holder[key]) for holder, key in self._entries()]

    def state_dtypes(self) -> list[str]:
        return [tensors.dtype_of(holder[key]) for holder, key in self._entries()]

    def set_state(self, position: int, value: np.ndarray) -> None:
        holder, key = self._entries()[position]
        if torch.is_tensor(holder[key]):
            holder[key].copy_(torch.tensor(value))
        else:
            holder[key] = type(holder[key])(value)

    def save(self, folder: Path) -> None:
        with calling("`torch.save(state_dict())`"):
            state = self.optimizer.state_dict()
            can_save = devices.can_save(self._device)
            torch.save(state if can_save else devices.on_the_cpu(state), folder / "state")

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        with calling("`load_state_dict`"):
            self.optimizer.load_state_dict(torch.load(folder / "state", weights_only=False))
        if self._setup.keeps_scalars:
            saved = torch.load(folder / "state", weights_only=False).get("state", {})
            # These are the optimizer's own mappings, and no copies.
            tensors.put_back_scalars(self.optimizer.state_dict().get("state", {}), saved)

    def unsafe_to_load(self, folder: Path) -> str | None:
        try:
            torch.load(folder / "state", weights_only=True)
        except pickle.UnpicklingError as error:
            found = re.search(r"GLOBAL (\S+)|<class '(\S+)'>", str(error))
            return f"the file holds {found[found.lastindex or 0] if found else 'an object'}"
        return None

    def load_from(self, other: base.Adapter) -> None:
        with calling("`load_state_dict(state_dict())`"):
            self.optimizer.load_state_dict(other.optimizer.state_dict())

    def duplicate(self, pickled: bool) -> None:
        original, held = self.optimizer, (self.optimizer, self._parameters)
        if pickled and "<locals>" in type(original).__qualname__:
            raise NotRun(SkipKind.SUITE, "pickle a class that is defined inside a function")
        if pickled and not devices.can_save(self._device):
            raise NotRun(SkipKind.FRAMEWORK, f"pickle a tensor on {self._device.type}", "PyTorch")
        with calling("pickling it" if pickled else "`copy.deepcopy`"):
            copied = pickle.loads(pickle.dumps(held)) if pickled else copy.deepcopy(held)
        # The original goes its own way, which must leave the copy alone.
        self._give([np.full(weight.shape, 5.0) for weight in self._trial.weights])
        stepping.plainly(original, self._parameters, self._setup.habit)
        self.optimizer, self._parameters = copied

    def wrong_loss(self) -> str | None:
        return self._wrong_loss

    def misplaced(self) -> list[str]:
        held = [("a parameter", parameter) for parameter in self._parameters]
        held += [(key, holder[key]) for holder, key in self._entries() if np.ndim(holder[key])]
        return [f"{name} is on {t.device}" for name, t in held if t.device != self._device]

    @classmethod
    def locate(cls, name: str) -> str:
        return devices.description(devices.named(name))

    @classmethod
    def accelerator(cls) -> str | None:
        return devices.accelerator()

    @classmethod
    def device_scope(cls, name: str) -> str | None:
        return f'torch.device("{devices.named(name)}")'

    @classmethod
    def script(cls, optimizer: str, dtype: str, setup: base.Setup) -> tuple[list[str], str]:
        return ["import torch"], script.train(optimizer, dtype)

    @classmethod
    def runs(cls, methods: Collection[str], setups: Sequence[base.Setup]) -> tuple[list[str], str]:
        return script.runs(methods, setups)

    def run_call(self) -> tuple[str, list[str]] | None:
        groups = [(list(g.variables), self.entries(g.settings)) for g in self._setup.groups]
        is_all = groups == [(list(range(len(self._dtypes))), {})]
        return script.run_call(self._setup, [] if is_all else groups)
