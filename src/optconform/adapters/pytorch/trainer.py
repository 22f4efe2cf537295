"""Run a recipe as a training loop in PyTorch does."""

from __future__ import annotations

import copy
import io
from typing import Any, Callable, Sequence

import numpy as np
import torch
from torch import nn

from ...errors import TargetError
from ...spelling import MODELS, NAMED, required_by
from ..trainer import SAMPLE, RealWeight, Trainer, listed
from . import stepping, tensors


class TorchTrainer(Trainer):
    has_outputs_last = False

    @staticmethod
    def weights_in(model: Any) -> list[RealWeight]:
        named = model.named_parameters() if isinstance(model, nn.Module) else ()
        return [
            RealWeight(
                name,
                tuple(x.shape),
                tensors.dtype_of(x),
                tensors.to_float64(x.flatten()[:: x.numel() // SAMPLE + 1])
                if not x.is_meta
                else np.zeros(0),
            )
            for name, x in named
        ]

    def sample(self, form: str) -> Any:
        dtype, own = getattr(torch, self.dtype), self.parts.model
        model = (
            tensors.built_in_model(self.shapes).to(dtype)
            if own is None
            else _weightless(own, dtype)
        )
        self._all = dict(model.named_parameters())
        self.names = list(self._all) if own is None else self.names
        self._weights, self._flat = (
            [self._all[x] for x in self.names],
            self.native(self.parts.start),
        )
        if own is None:
            self._shrink()
        return (
            model
            if form in MODELS
            else [*self._all.items()]
            if form in NAMED
            else [*self._all.values()]
        )

    def _shrink(self, optimizers: Sequence[Any] = ()) -> None:
        """Give the weights, and any state, the shapes that are trained and their first values."""
        places = dict(zip(self._weights, map(torch.from_numpy, self.split(self._flat))))
        for weight in self._all.values():
            small = places.get(weight, weight.new_zeros([1] * weight.ndim))
            for state in (each.state.get(weight, {}) for each in optimizers):
                whole = [
                    k
                    for k, x in state.items()
                    if torch.is_tensor(x) and k != "step" and x.shape == weight.shape != small.shape
                ]
                state.update(
                    {k: torch.full_like(small, state[k].flatten()[0].item()) for k in whole}
                )
            weight.data = small
        self._addresses = [weight.data_ptr() for weight in self._weights]

    def _gather(self) -> None:
        """Move the weights into one array, which is far quicker to read and write than they are."""
        for weight, place in zip(self._weights, self.split(self._flat)):
            weight.data = torch.from_numpy(place).copy_(weight.detach())
        self._addresses = [weight.data_ptr() for weight in self._weights]

    def restart(self) -> None:
        self._all = {}
        recipe = self.make(self.sample)
        self._optimizers, self._schedulers, self._done = (
            listed(recipe.optimizer),
            listed(recipe.scheduler),
            0,
        )
        self._groups = [group for each in self._optimizers for group in each.param_groups]
        held = {id(x): i for i, group in enumerate(self._groups) for x in group["params"]}
        self.groups = {name: held[id(x)] for name, x in self._all.items() if id(x) in held}
        if not self.groups:
            raise TargetError(
                "its optimizer holds other weights than the suite's; "
                "write a function of `model` or `params` that builds it on those"
            )
        if self.parts.model is not None:
            self._shrink(self._optimizers)
        self.is_scheduled |= bool(self._schedulers)
        self._calls = [self._watched(recipe.before_step)] if recipe.before_step else []
        self._calls += [_without_count(each.step) for each in self._optimizers]
        self._after = [call for each in self._schedulers for call in _advancing(each)]
        for optimizer in self._optimizers:
            if all(callable(getattr(optimizer, name, None)) for name in ("train", "eval")):
                optimizer.train()

    def _watched(self, before_step: Callable[..., Any]) -> Callable[[int], Any]:
        """Wrap `before_step`, to note if it sets the learning rate and so is a schedule."""
        call = _counted(before_step)
        resting = [
            (x, torch.zeros_like(x)) for name, x in self._all.items() if name not in self.names
        ]

        def watched(done: int) -> None:
            rates = [group.get("lr") for group in self._groups]
            # It may touch every gradient, and the optimizers are to skip the weights that rest.
            for weight, zeros in resting:
                weight.grad = zeros if weight.requires_grad else None
            call(done)
            for weight, _ in resting:
                weight.grad = None
            self.is_scheduled |= any(x.get("lr") is not y for x, y in zip(self._groups, rates))

        self.is_scheduled |= bool(required_by(before_step))
        return watched

    def steps(self, weights: np.ndarray, gradients: np.ndarray, holds: bool) -> Any:
        self._gather()
        self._flat[:], after = weights, np.empty_like(gradients)
        with stepping.uncompiled():
            for row, given in zip(after, zip(*map(torch.tensor, self.split(gradients)))):
                for weight, gradient in zip(self._weights, given):
                    weight.grad = gradient if weight.requires_grad else None
                for call in self._calls:
                    call(self._done)
                self._done += 1
                for call in self._after:
                    call(self._done)
                # An optimizer may give a weight new memory.
                if self._addresses != [weight.data_ptr() for weight in self._weights]:
                    self._gather()
                row[:] = self._flat
                if holds:
                    self._flat[:] = weights
        return after

    def _keepers(self) -> list[Any]:
        return [x for x in (*self._optimizers, *self._schedulers) if hasattr(x, "state_dict")]

    def save(self) -> bytes:
        file = io.BytesIO()
        torch.save((self._done, [each.state_dict() for each in self._keepers()]), file)
        return file.getvalue()

    def restore(self, saved: bytes) -> None:
        self._done, states = torch.load(io.BytesIO(saved), weights_only=False)
        for keeper, state in zip(self._keepers(), states):
            keeper.load_state_dict(state)


def _weightless(model: nn.Module, dtype: Any) -> nn.Module:
    """Copy a model without its memory. The weights keep their shapes, and buffers are shared."""
    copies: dict[int, Any] = {id(x): x for x in model.buffers()}
    for x in model.parameters():
        copies[id(x)] = nn.Parameter(torch.zeros((), dtype=dtype).expand(x.shape), x.requires_grad)
        # Some recipes go by a mark on the weight itself, such as `_no_weight_decay`.
        vars(copies[id(x)]).update(vars(x))
    return copy.deepcopy(model, copies)


def _without_count(function: Callable[[], Any]) -> Callable[[int], Any]:
    return lambda _: function()


def _counted(function: Callable[..., Any]) -> Callable[[int], Any]:
    return function if required_by(function) else _without_count(function)


def _advancing(scheduler: Any) -> list[Callable[[int], Any]]:
    """Return the calls that advance a scheduler. timm's have one for epochs and one for updates."""
    if not callable(getattr(scheduler, "step", None)):
        raise TargetError(f"a scheduler has a method `step`, and {scheduler!r:.60} has none")
    for name in required_by(scheduler.step):
        if not any(word in name for word in ("epoch", "step", "iter")):
            raise TargetError(f"its scheduler needs `{name}`, which the suite cannot make up")
    methods = filter(None, [scheduler.step, getattr(scheduler, "step_update", None)])
    return list(map(_counted, methods))
