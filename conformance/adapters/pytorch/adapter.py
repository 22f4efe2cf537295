"""Drive a `torch.optim.Optimizer`."""

from __future__ import annotations

import contextlib
import inspect
from pathlib import Path
from typing import Any, ContextManager, Sequence

import numpy as np
import torch

from optconform.reference import SparseGradient
from optconform.reference.fields import with_values

from ...analysis.errors import NotRun, SkipKind
from ...analysis.trial import Gradient, Trial, is_missing
from .. import base
from ..calls import calling
from ..capabilities import Capability

_SCRIPT = """\
def train(steps{more}):
    params = [torch.nn.Parameter(torch.tensor(x, dtype=torch.{dtype})) for x in steps[0][0]]
    optimizer = {optimizer}
    for weights, gradients in steps:
        for p, x, g in zip(params, weights, gradients):
            with torch.no_grad():
                p.copy_(torch.tensor(x, dtype=p.dtype))
            if isinstance(g, tuple):
                p.grad = torch.sparse_coo_tensor([g[0]], g[1], p.shape, dtype=p.dtype)
            else:
                p.grad = None if g is None else torch.tensor(g, dtype=p.dtype)
        optimizer.step()
    return [p.detach().double().numpy() for p in params]
"""


def _to_float64(tensor: Any) -> np.ndarray:
    return np.array(torch.as_tensor(tensor).detach().cpu().double().numpy())


def _dtype_of(value: Any) -> str:
    # A subclass of Tensor reports the dtype that it stands for, and not the one that it holds.
    if hasattr(value, "dequantize") and type(value) not in (torch.Tensor, torch.nn.Parameter):
        return base.QUANTISED
    return base.dtype_name(str(torch.as_tensor(value).dtype).rpartition(".")[2])


def _uncompiled() -> ContextManager[Any]:
    """Some ports compile their step for each shape, which would take the suite hours."""
    set_stance = getattr(getattr(torch, "compiler", None), "set_stance", None)
    return set_stance("force_eager") if set_stance else contextlib.nullcontext()


class TorchAdapter(base.Adapter):
    def __init__(self, build: base.Build, trial: Trial, setup: base.Setup) -> None:
        if setup.device and not torch.cuda.is_available():
            raise NotRun(SkipKind.NO_HARDWARE, "PyTorch sees no GPU")
        self._device = "cuda" if setup.device else "cpu"
        self._parameters = [
            torch.nn.Parameter(self._tensor(weight.start, getattr(torch, weight.dtype)))
            for weight in trial.weights
        ]
        self._build, self._trial, self._setup = build, trial, setup
        self.renew()

    def renew(self) -> None:
        trial, setup = self._trial, self._setup
        native = base.tabulate_schedules(trial, lambda table, step: float(table[int(step)]))
        schedule, rate = native.get("learning_rate"), base.first_rate(trial)
        as_tensor = setup.rate is Capability.RATE_AS_TENSOR
        native["learning_rate"] = torch.tensor(rate) if as_tensor else rate
        self.optimizer = self._build(self._groups(trial), **native, lr_multiplier=None)
        # A class can take an argument through **kwargs, and then drop it.
        named = inspect.signature(type(self.optimizer).__init__).parameters
        for flag, on in setup.mode.arguments.items():
            if on and flag not in named and not self.optimizer.param_groups[0].get(flag, True):
                raise NotRun(SkipKind.NOT_OFFERED, flag)
        self._scheduler = None
        if schedule and setup.rate is Capability.RATE_AS_SCHEDULE:
            with calling("`LambdaLR`"):
                schedulers = torch.optim.lr_scheduler
                self._scheduler = schedulers.LambdaLR(self.optimizer, lambda t: schedule(t) / rate)

    def _groups(self, trial: Trial) -> list[Any]:
        """Parameter groups are this API's per-variable rates."""
        if not trial.rule.lr_multiplier:
            return self._parameters
        rule = with_values(trial.rule, learning_rate=base.first_rate(trial))
        return [
            {"params": [parameter], "lr": rule.for_variable(weight.name).learning_rate}
            for parameter, weight in zip(self._parameters, trial.weights)
        ]

    def _tensor(self, values: np.ndarray, dtype: Any) -> Any:
        return torch.tensor(values, dtype=dtype, device=self._device)

    def write(self, values: Sequence[np.ndarray]) -> None:
        with torch.no_grad():
            for parameter, x in zip(self._parameters, values):
                parameter.copy_(self._tensor(x, parameter.dtype))

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        for parameter, gradient in zip(self._parameters, gradients):
            if isinstance(gradient, SparseGradient):
                indices = self._tensor(gradient.indices[None], torch.int64)
                values = self._tensor(gradient.values, parameter.dtype)
                parameter.grad = torch.sparse_coo_tensor(indices, values, parameter.shape)
            else:
                missing = is_missing(gradient)
                parameter.grad = None if missing else self._tensor(gradient, parameter.dtype)
        self._given = [parameter.grad for parameter in self._parameters]
        with _uncompiled(), calling("`step`"):
            self.optimizer.step()
            if self._scheduler:
                self._scheduler.step()

    def read(self) -> list[np.ndarray]:
        return [_to_float64(parameter) for parameter in self._parameters]

    def last_gradients(self) -> list[np.ndarray]:
        found = []
        for parameter, given in zip(self._parameters, self._given):
            # A port may release a gradient, or put an equal one in its place.
            now = parameter.grad
            g = given if now is None or torch.equal(now.to_dense(), given.to_dense()) else now
            found.append(_to_float64(g._values() if g.is_sparse else g))
        return found

    def set_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            # As the stock schedulers do.
            if torch.is_tensor(group["lr"]):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate

    def _entries(self) -> list[tuple[dict[str, Any], str]]:
        states = [self.optimizer.state.get(parameter, {}) for parameter in self._parameters]
        numeric = (torch.Tensor, int, float)
        return [
            (state, key) for state in states for key in state if isinstance(state[key], numeric)
        ]

    def state(self) -> list[np.ndarray]:
        return [_to_float64(state[key]) for state, key in self._entries()]

    def state_dtypes(self) -> list[str]:
        return [_dtype_of(state[key]) for state, key in self._entries()]

    def set_state(self, position: int, value: np.ndarray) -> None:
        state, key = self._entries()[position]
        if torch.is_tensor(state[key]):
            state[key].copy_(torch.tensor(value))
        else:
            state[key] = type(state[key])(value)

    def save(self, folder: Path) -> None:
        with calling("`torch.save(state_dict())`"):
            torch.save(self.optimizer.state_dict(), folder / "state")

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        with calling("`load_state_dict`"):
            self.optimizer.load_state_dict(torch.load(folder / "state", weights_only=False))

    def misplaced(self) -> list[str]:
        tensors = [("a parameter", parameter) for parameter in self._parameters]
        tensors += [(key, state[key]) for state, key in self._entries() if np.ndim(state[key])]
        return [f"{name} is on {t.device}" for name, t in tensors if t.device.type != self._device]

    @classmethod
    def script(cls, optimizer: str, dtype: str, setup: base.Setup) -> tuple[list[str], str]:
        more = ", **options" * ("**options" in optimizer)
        return ["import torch"], _SCRIPT.format(optimizer=optimizer, dtype=dtype, more=more)
