"""Run a recipe as a training loop in PyTorch does."""

from __future__ import annotations

import io
from collections import OrderedDict
from typing import Any, Callable

import numpy as np
import torch
from torch import nn

from ...errors import TargetError
from ...spelling import MODELS, NAMED, required_by
from ..trainer import SIZE, START, Trainer, listed
from . import stepping


class TorchTrainer(Trainer):
    has_outputs_last = False

    def sample(self, form: str) -> Any:
        embedding, (outputs, inputs, *kernel), _, linear, _, norm, _, head = self.shapes
        layers = OrderedDict(
            embedding=nn.Embedding(*embedding),
            conv=nn.Conv2d(inputs, outputs, tuple(kernel)),
            linear=nn.Linear(*linear[::-1]),
            # Recipes look for "norm", for "layer_norm" or for "LayerNorm.weight".
            layer_norm=nn.Sequential(OrderedDict(LayerNorm=nn.LayerNorm(norm))),
            lm_head=nn.Linear(*head[::-1], bias=False),
        )
        model = nn.Sequential(layers).to(getattr(torch, self.dtype))
        named = list(model.named_parameters())
        self.names, self._weights = [name for name, _ in named], list(model.parameters())
        self._flat = np.empty(SIZE, self.dtype)
        self._gather()
        self._flat[:] = self.native(START)
        return model if form in MODELS else named if form in NAMED else list(self._weights)

    def _gather(self) -> None:
        """Move the weights into one array, which is far quicker to read and write than they are."""
        for weight, place in zip(self._weights, self.split(self._flat)):
            weight.data = torch.from_numpy(place).copy_(weight.detach())
        self._addresses = [weight.data_ptr() for weight in self._weights]

    def restart(self) -> None:
        self._weights = []
        recipe = self.make(self.sample)
        self._optimizers, self._schedulers, self._done = (
            listed(recipe.optimizer),
            listed(recipe.scheduler),
            0,
        )
        held = [x for each in self._optimizers for g in each.param_groups for x in g["params"]]
        if not set(map(id, held)) & set(map(id, self._weights)):
            raise TargetError(
                "its optimizer holds other weights than the suite's; "
                "write a function of `model` or `params` that builds it on those"
            )
        self.is_scheduled = bool(self._schedulers)
        self._calls = [_counted(recipe.before_step)] if recipe.before_step else []
        self._calls += [_without_count(each.step) for each in self._optimizers]
        self._after = [call for each in self._schedulers for call in _advancing(each)]
        for optimizer in self._optimizers:
            if all(callable(getattr(optimizer, name, None)) for name in ("train", "eval")):
                optimizer.train()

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


def _without_count(function: Callable[[], Any]) -> Callable[[int], Any]:
    return lambda _: function()


def _counted(function: Callable[..., Any]) -> Callable[[int], Any]:
    return function if required_by(function) else _without_count(function)


def _advancing(scheduler: Any) -> list[Callable[[int], Any]]:
    """Some schedulers keep no count, and have one method for epochs and one for updates."""
    if not callable(getattr(scheduler, "step", None)):
        raise TargetError(f"a scheduler has a method `step`, and {scheduler!r:.60} has none")
    for name in required_by(scheduler.step):
        if not any(word in name for word in ("epoch", "step", "iter")):
            raise TargetError(f"its scheduler needs `{name}`, which the suite cannot make up")
    methods = filter(None, [scheduler.step, getattr(scheduler, "step_update", None)])
    return list(map(_counted, methods))
