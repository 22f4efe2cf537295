"""The ways in which users call `step`."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, ContextManager, Iterator, Sequence

import torch

from ...errors import NotOffered, PortError, require
from ..api import IS_GUEST
from ..calls import calling
from ..capabilities import Requirement
from . import devices, driver

_SCALE = 8.0


@calling("`step`")
def plainly(optimizer: Any, parameters: Sequence[Any], requirement: Requirement | None) -> None:
    """Take one step, with whatever the optimizer needs beyond dense gradients."""
    if requirement:
        getattr(driver, f"with_{requirement.name.lower()}")(optimizer, parameters)
    else:
        optimizer.step()


def with_closure(optimizer: Any, parameters: Sequence[Any]) -> str | None:
    """Take a step through a closure. Return what came back, if that is not the loss."""
    losses: list[Any] = []
    try:
        with calling("`step(closure)`"):
            returned = driver.through_closure(optimizer, parameters, losses)
    except PortError as raised:
        if losses:
            raise
        raise NotOffered(f"a closure ({raised})") from raised
    require(losses, "the closure was never called")
    number = returned.tolist() if torch.is_tensor(returned) else returned
    return None if number in [loss.item() for loss in losses] else f"{returned!r:.40}"


def through_scaler(optimizer: Any, parameters: Sequence[Any], unscale_first: bool) -> None:
    """Take a step through `GradScaler`. The optimizer, the scaler or the user unscales."""
    if not hasattr(torch.amp, "GradScaler"):
        raise NotOffered("scale losses on a CPU before version 2.3", "PyTorch cannot")
    device = parameters[0].device
    with devices.offering(device, "scale losses"):
        if device.type != "cpu" and not devices.can_unscale(device):
            raise NotOffered(f"scale losses on {device.type}", "PyTorch cannot")
    scaler = torch.amp.GradScaler(device.type, init_scale=_SCALE)
    scale = scaler.scale(torch.ones((), device=device))
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad = parameter.grad * scale
    with calling("`GradScaler.step`"):
        if unscale_first:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()


def compile_step(optimizer: Any) -> None:
    """Compile `step` with `aot_eager`, which traces as any backend does and needs no C++."""
    # That would also throw away what the user has compiled.
    if not IS_GUEST.get():
        torch.compiler.reset()
    # Past a limit on recompiles, the step would silently run uncompiled.
    can_isolate = "isolate_recompiles" in inspect.signature(torch.compile).parameters
    options = {"isolate_recompiles": True} if can_isolate else {}
    optimizer.step = torch.compile(optimizer.step, backend="aot_eager", **options)


def uncompiled() -> ContextManager[Any]:
    """Switch `torch.compile` off. Some optimizers compile for each shape, which takes hours."""
    return _stance("force_eager")


def compiling() -> ContextManager[Any]:
    return _stance("default")


def _stance(name: str) -> ContextManager[Any]:
    set_stance = getattr(getattr(torch, "compiler", None), "set_stance", None)
    return set_stance(name) if set_stance else contextlib.nullcontext()


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    """Run on one thread. Waking another takes many times as long as a small step."""
    previous = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextlib.contextmanager
def default_dtype(name: str | None) -> Iterator[None]:
    previous = torch.get_default_dtype()
    torch.set_default_dtype(getattr(torch, name) if name else previous)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
