"""PyTorch's devices, and what each of them can do."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any, Iterator

import torch

from ...analysis.errors import NotRun, SkipKind
from ..base import parts_of_device

_CUTS = {"lazy": ("torch._lazy", "mark_step"), "xla": ("torch_xla", "sync")}


@functools.lru_cache(maxsize=None)
def named(name: str | None) -> Any:
    """Where a tensor really lies that was asked to lie there."""
    kind, index = parts_of_device(name or "cpu")
    try:
        probe = torch.ones(1, device=torch.device("cuda" if kind == "gpu" else kind, index))
        (probe + 1).cpu()
    except Exception as error:
        why = str(error).strip().splitlines()[0][:100]
        raise NotRun(SkipKind.NO_HARDWARE, f"PyTorch sees no device {name} ({why})") from error
    return probe.device


def end_step(device: Any) -> None:
    """A device that records a graph must be told where to cut it, or it grows with each step."""
    if device.type in _CUTS:
        module, name = _CUTS[device.type]
        getattr(importlib.import_module(module), name)()


def description(device: Any) -> str:
    model = getattr(getattr(torch, device.type, None), "get_device_name", None)
    return f"{device} ({model(device)})" if model else str(device)


def accelerator() -> str | None:
    kinds = {"cuda": torch.cuda, "xpu": getattr(torch, "xpu", None), "mps": torch.backends.mps}
    return next((kind for kind, module in kinds.items() if module and module.is_available()), None)


@contextlib.contextmanager
def offering(device: Any, what: str) -> Iterator[None]:
    """For the suite's own operations, which a CPU has and another device may lack."""
    try:
        yield
    except (RuntimeError, TypeError, AssertionError) as error:
        if device.type == "cpu":
            raise
        raise NotRun(SkipKind.FRAMEWORK, f"{what} on {device.type}", "PyTorch") from error
