"""The ways in which users call `step`."""

from __future__ import annotations

import contextlib
from typing import Any, ContextManager, Iterator, Sequence

import torch

from ...analysis.errors import NotRun, SkipKind, Violation
from .. import hosting
from ..calls import PortError, calling

_SCALE = 8.0


def plainly(optimizer: Any) -> None:
    with calling("`step`"):
        optimizer.step()


def with_closure(optimizer: Any, parameters: Sequence[Any]) -> str | None:
    """The gradients exist only once the closure has run. Says what came back, if not the loss."""
    pairs = [(p, p.grad) for p in parameters if p.grad is not None]
    losses: list[Any] = []
    for parameter in parameters:
        parameter.grad = None

    def closure() -> Any:
        optimizer.zero_grad()
        losses.append(sum((parameter * gradient).sum() for parameter, gradient in pairs))
        losses[-1].backward()
        return losses[-1]

    try:
        with calling("`step(closure)`"):
            returned = optimizer.step(closure)
    except PortError as raised:
        if losses:
            raise
        raise NotRun(SkipKind.NOT_OFFERED, f"a closure ({raised.error})") from raised
    if not losses:
        raise Violation("the closure was never called")
    number = returned.tolist() if torch.is_tensor(returned) else returned
    return None if number in [loss.item() for loss in losses] else f"{returned!r:.40}"


def through_scaler(optimizer: Any, parameters: Sequence[Any], unscale_first: bool) -> None:
    """A port either unscales for itself, or has the scaler or the user do so."""
    if not hasattr(torch.amp, "GradScaler"):
        raise NotRun(SkipKind.FRAMEWORK, "scale losses on a CPU before version 2.3", "PyTorch")
    scaler = torch.amp.GradScaler("cpu", init_scale=_SCALE)
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad = parameter.grad * scaler.scale(torch.ones(()))
    with calling("`GradScaler.step`"):
        if unscale_first:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()


def compile_step(optimizer: Any) -> None:
    """Traced and made functional as for any backend, but with no C++ compiler to wait for."""
    # That would also throw away what the user has compiled.
    if not hosting.is_guest():
        torch.compiler.reset()
    optimizer.step = torch.compile(optimizer.step, backend="aot_eager")


def compiling(is_on: bool) -> ContextManager[Any]:
    """Some ports compile their own step for each shape, which would take the suite hours."""
    set_stance = getattr(getattr(torch, "compiler", None), "set_stance", None)
    return set_stance("force_eager") if set_stance and not is_on else contextlib.nullcontext()


@contextlib.contextmanager
def default_dtype(name: str | None) -> Iterator[None]:
    previous = torch.get_default_dtype()
    torch.set_default_dtype(getattr(torch, name) if name else previous)
    try:
        yield
    finally:
        torch.set_default_dtype(previous)
