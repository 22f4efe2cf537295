"""PyTorch's devices, and what each of them can do."""

from __future__ import annotations

import contextlib
import functools
import importlib
import io
from typing import Any, ContextManager, Iterable, Iterator

import torch

from ...errors import NO_HARDWARE, Inconclusive, NotOffered
from ..base import parts_of_device
from ..calls import is_out_of_memory

# These record a graph, and run it later.
RECORDING = ("lazy", "xla")


@functools.lru_cache(maxsize=None)
def named(name: str | None) -> Any:
    """Return the device on which a tensor really lies if it is put on the one of this name."""
    kind, index = parts_of_device(name or "cpu")
    try:
        probe = torch.ones(1, device=torch.device("cuda" if kind == "gpu" else kind, index))
        (probe + 1).cpu()
    except Exception as error:
        if is_out_of_memory(error):
            raise Inconclusive(f"the device {name} is out of memory") from error
        why = str(error).strip().splitlines()[0][:100]
        raise NotOffered(f"PyTorch sees no device {name} ({why})", NO_HARDWARE) from error
    return probe.device


@functools.lru_cache(maxsize=None)
def can_save(device: Any) -> bool:
    try:
        torch.save(torch.ones(1, device=device), io.BytesIO())
    except RuntimeError:
        return False
    return True


@functools.lru_cache(maxsize=None)
def can_unscale(device: Any) -> bool:
    """Whether `GradScaler` works here. On some devices it silently leaves the gradients scaled."""
    weight = torch.zeros(1, device=device, requires_grad=True)
    scaler = torch.amp.GradScaler(device.type)
    weight.grad = scaler.scale(torch.ones(1, device=device))
    scaler.unscale_(torch.optim.SGD([weight], 1))
    return bool(weight.grad.item() == 1)


def current(device: Any) -> ContextManager[Any]:
    """Make a card the current one. Triton and C++ extensions launch their kernels on that."""
    select = getattr(getattr(torch, device.type, None), "device", None)
    return select(device) if select else contextlib.nullcontext()


def synchronize(device: Any) -> None:
    with current(device):
        getattr(getattr(torch, device.type, None), "synchronize", lambda: None)()


def end_step(device: Any, held: Iterable[Any]) -> None:
    """Cut the graph of a `RECORDING` device, which would otherwise grow with each step."""
    if device.type == "xla":
        importlib.import_module("torch_xla").sync()
        return
    lazy = importlib.import_module("torch._lazy")
    # One at a time, for `mark_step` can give one weight the value of another.
    for tensor in filter(torch.is_tensor, held):
        if tensor.device == device:
            lazy.sync_multi([tensor], [])


def description(device: Any) -> str:
    model = getattr(getattr(torch, device.type, None), "get_device_name", None)
    return f"{device} ({model(device)})" if model else str(device)


def accelerator() -> str | None:
    kinds = {"cuda": torch.cuda, "xpu": getattr(torch, "xpu", None), "mps": torch.backends.mps}
    return next((kind for kind, module in kinds.items() if module and module.is_available()), None)


@contextlib.contextmanager
def offering(device: Any, what: str) -> Iterator[None]:
    """Skip the case if the device lacks an operation that the suite itself needs, and a CPU has."""
    try:
        yield
    except (RuntimeError, TypeError, AssertionError) as error:
        # An error of the card itself shows no lack of a feature.
        if (
            device.type == "cpu"
            or is_out_of_memory(error)
            or type(error).__name__ == "AcceleratorError"
        ):
            raise
        raise NotOffered(f"{what} on {device.type}", "PyTorch cannot") from error
