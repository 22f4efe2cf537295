"""`torch.optim.Optimizer`. A port's `build` returns a function of the parameters."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Sequence

import numpy as np
import torch

from optconform.conformance.harness.adapters import base
from optconform.conformance.harness.outcomes import NotRun
from optconform.conformance.harness.trial import Gradient, Trial, is_missing
from optconform.reference import SparseGradient

# PyTorch's convention for declining a kind of gradient is to say so when it meets one.
_REFUSAL = re.compile(r"not support\w* (sparse|dense) grad", re.IGNORECASE)

_SCRIPT = """\
import torch

params = [torch.nn.Parameter(torch.tensor(x)) for x in start]
optimizer = {optimizer}
optimizer.param_groups[0].update({flags})


def step(weights, gradients):
    for param, x, g in zip(params, weights, gradients):
        param.data.copy_(torch.tensor(x))
        if isinstance(g, tuple):
            param.grad = torch.sparse_coo_tensor([g[0]], g[1], param.shape)
        else:
            param.grad = None if g is None else torch.tensor(g)
    optimizer.step()
    return [param.detach().numpy().copy() for param in params]
"""


def example_parameters() -> list[Any]:
    return [torch.nn.Parameter(torch.zeros(2, 2))]


def _to_float64(tensor: Any) -> np.ndarray:
    return np.array(torch.as_tensor(tensor).detach().cpu().double().numpy())


def _flags(mode: str) -> dict[str, bool]:
    return {"foreach": mode == "foreach", "fused": mode == "fused"}


class TorchRun(base.Run):
    def __init__(self, build: base.Build, trial: Trial, setup: base.Setup) -> None:
        if setup.device and not torch.cuda.is_available():
            raise NotRun("no hardware: PyTorch sees no GPU")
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
        native["learning_rate"] = torch.tensor(rate) if setup.rate == "tensor" else rate
        self.optimizer = self._build(**native, lr_multiplier=None)(self._groups(trial))
        for group in self.optimizer.param_groups:
            if setup.mode != "loop" and setup.mode not in group:
                raise NotRun(f"not offered: {setup.mode}")
            group.update({flag: on for flag, on in _flags(setup.mode).items() if flag in group})
        self._scheduler = None
        if schedule and setup.rate == "schedule":
            schedulers = torch.optim.lr_scheduler
            self._scheduler = schedulers.LambdaLR(self.optimizer, lambda t: schedule(t) / rate)

    def _groups(self, trial: Trial) -> list[Any]:
        """Parameter groups are this API's per-variable rates."""
        if not trial.rule.lr_multiplier:
            return self._parameters
        rule = trial.rule._with(learning_rate=base.first_rate(trial))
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
        try:
            self.optimizer.step()
        except RuntimeError as error:
            refusal = _REFUSAL.search(str(error))
            if refusal:
                raise NotRun(f"not offered: {refusal.group(1).lower()} gradients") from error
            raise
        if self._scheduler:
            self._scheduler.step()

    def read(self) -> list[np.ndarray]:
        return [_to_float64(parameter) for parameter in self._parameters]

    def last_gradients(self) -> list[np.ndarray]:
        gradients = [parameter.grad for parameter in self._parameters]
        return [_to_float64(g._values() if g.is_sparse else g) for g in gradients]

    def set_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate

    def _entries(self) -> list[tuple[dict[str, Any], str]]:
        states = [self.optimizer.state.get(parameter, {}) for parameter in self._parameters]
        numeric = (torch.Tensor, int, float)
        return [
            (state, key) for state in states for key in state if isinstance(state[key], numeric)
        ]

    def state(self) -> list[np.ndarray]:
        return [_to_float64(state[key]) for state, key in self._entries()]

    def set_state(self, position: int, value: np.ndarray) -> None:
        state, key = self._entries()[position]
        if torch.is_tensor(state[key]):
            state[key].copy_(torch.tensor(value))
        else:
            state[key] = type(state[key])(value)

    def save(self, folder: Path) -> None:
        torch.save(self.optimizer.state_dict(), folder / "state")

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        self.optimizer.load_state_dict(torch.load(folder / "state", weights_only=False))

    def misplaced(self) -> list[str]:
        tensors = [("a parameter", parameter) for parameter in self._parameters]
        tensors += [(key, state[key]) for state, key in self._entries() if np.ndim(state[key])]
        return [f"{name} is on {t.device}" for name, t in tensors if t.device.type != self._device]

    @classmethod
    def script(cls, optimizer: str, trial: Trial, setup: base.Setup) -> str:
        return _SCRIPT.format(optimizer=optimizer, flags=_flags(setup.mode))
