"""The ways in which users call `step`."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any, ContextManager, Iterator, Sequence

import torch

from ...analysis.errors import NotRun, SkipKind, Violation
from ...analysis.trial import Trial
from .. import hosting
from ..calls import PortError, calling
from ..capabilities import Habit
from . import devices

_SCALE = 8.0
# One that makes the state, and one that uses it.
_COMPILED_MOVES = 2


def plainly(optimizer: Any, parameters: Sequence[Any], habit: Habit | None) -> None:
    """Take one step, with whatever the optimizer needs beyond dense gradients."""
    for parameter in parameters if habit is Habit.SPARSE else ():
        if parameter.grad is not None and not parameter.grad.is_sparse:
            parameter.grad = _naming_every_row(parameter.grad)
    closure = _Closure(optimizer, parameters) if habit in (Habit.LOSS, Habit.GRAPH) else None
    if closure and habit is Habit.GRAPH:
        closure(create_graph=True)
    with calling("`step`"):
        optimizer.step(*[closure] * (habit is Habit.LOSS))


def _naming_every_row(gradient: Any) -> Any:
    """The same gradient as a sparse one. `to_sparse` would leave out the rows that are zero."""
    if not gradient.ndim:
        return gradient.to_sparse()
    rows = torch.arange(len(gradient), device=gradient.device)
    return torch.sparse_coo_tensor(rows[None], gradient, gradient.shape)


class _Closure:
    """The loss of a bowl whose gradients, where the weights now are, are the present ones."""

    def __init__(self, optimizer: Any, parameters: Sequence[Any]) -> None:
        self._optimizer = optimizer
        given = [p for p in parameters if p.grad is not None]
        self._terms = [(p, p.detach().clone(), p.grad.clone()) for p in given]
        self.losses: list[Any] = []

    def __call__(self, *_: Any, create_graph: bool = False, **__: Any) -> Any:
        loss: Any = sum((p - start + g).square().sum() / 2 for p, start, g in self._terms)
        self.losses.append(loss)
        self.differentiate(loss, create_graph)
        return loss

    def differentiate(self, loss: Any, create_graph: bool) -> None:
        """An optimizer that cannot do without a closure may want only its value."""
        if loss.requires_grad:
            self._optimizer.zero_grad()
            loss.backward(create_graph=create_graph)


class _UsualClosure(_Closure):
    def differentiate(self, loss: Any, create_graph: bool) -> None:
        self._optimizer.zero_grad()
        loss.backward()


def with_closure(optimizer: Any, parameters: Sequence[Any]) -> str | None:
    """The gradients exist only once the closure has run. Says what came back, if not the loss."""
    closure = _UsualClosure(optimizer, parameters)
    losses = closure.losses
    for parameter in parameters:
        parameter.grad = None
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
    device = parameters[0].device
    with devices.offering(device, "scale losses"):
        if device.type != "cpu" and not devices.can_unscale(device):
            raise NotRun(SkipKind.FRAMEWORK, f"scale losses on {device.type}", "PyTorch")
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
    """Traced and made functional as for any backend, but with no C++ compiler to wait for."""
    # That would also throw away what the user has compiled.
    if not hosting.is_guest():
        torch.compiler.reset()
    # Past a limit on recompiles, the step would silently run uncompiled.
    can_isolate = "isolate_recompiles" in inspect.signature(torch.compile).parameters
    options = {"isolate_recompiles": True} if can_isolate else {}
    optimizer.step = torch.compile(optimizer.step, backend="aot_eager", **options)


def uncompiled() -> ContextManager[Any]:
    """Some ports compile their own step for each shape, which would take the suite hours."""
    return _stance("force_eager")


def compiling(moves: int) -> ContextManager[Any]:
    """A class that counts in Python would be compiled anew for each step.

    So after the first steps that move, its graphs serve where they still apply.
    """
    return _stance("default" if moves <= _COMPILED_MOVES else "eager_on_recompile")


def _stance(name: str) -> ContextManager[Any]:
    set_stance = getattr(getattr(torch, "compiler", None), "set_stance", None)
    return set_stance(name) if set_stance else contextlib.nullcontext()


def is_slight(trial: Trial) -> bool:
    """Longer lists and larger weights keep the port's threads, so that their borders are tried."""
    return len(trial.weights) <= 8 and sum(weight.start.size for weight in trial.weights) <= 512


@contextlib.contextmanager
def on_one_thread(is_on: bool) -> Iterator[None]:
    """Waking another thread takes many times as long as a slight fused step or matrix product."""
    previous = torch.get_num_threads()
    if is_on:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if is_on:
            torch.set_num_threads(previous)


@contextlib.contextmanager
def default_dtype(name: str | None) -> Iterator[None]:
    previous = torch.get_default_dtype()
    if name:
        torch.set_default_dtype(getattr(torch, name))
    try:
        yield
    finally:
        if torch.get_default_dtype() is not previous:
            torch.set_default_dtype(previous)
