"""What a script does to a PyTorch optimizer. `explain.script` quotes the parts it needs.

The adapter uses the same functions for memory layouts, and for the ways to call `step`.
"""

from __future__ import annotations

import copy
import pickle
import random
from typing import Any

import numpy as np
import torch


def laid_out(layout: str) -> Any:
    """Return a function that gives "weights" or "gradients" this memory layout."""
    kind, _, only = layout.partition("_")

    def lay_out(x: Any, role: str) -> Any:
        if only in ("weights", "gradients") and only != role:
            return x
        if kind == "transposed" and x.ndim > 1:
            return x.transpose(0, -1).contiguous().transpose(0, -1)
        if kind == "channels" and x.ndim == 4:
            return x.contiguous(memory_format=torch.channels_last)
        # The sevens around a slice must stay as they are.
        if kind == "sliced":
            return torch.stack([x, torch.full_like(x, 7)], dim=-1)[..., 0]
        sevens = x.new_full((3,), 7)
        return (
            torch.cat([sevens, x.reshape(-1), sevens])[3:-3].view(x.shape)
            if kind == "offset"
            else x
        )

    return lay_out


def bowl(optimizer: Any, params: Any, losses: Any = None) -> Any:
    """Return a closure whose gradients, where the weights now are, are the present ones."""
    terms = [(p, p.detach().clone(), p.grad.clone()) for p in params if p.grad is not None]

    def closure(*_: Any, create_graph: bool = False, **__: Any) -> Any:
        # In 16 bits the sum would overflow, which is not the optimizer's doing.
        squares = ((p - start + g).square() for p, start, g in terms)
        loss: Any = (
            sum(x.sum(dtype=torch.promote_types(x.dtype, torch.float32)) for x in squares) / 2
        )
        if losses is not None:
            losses.append(loss)
        # An optimizer that cannot do without a closure may want only its value.
        if loss.requires_grad or losses is not None:
            optimizer.zero_grad()
            loss.backward(create_graph=create_graph)
        return loss

    return closure


def with_loss(optimizer: Any, params: Any) -> None:
    optimizer.step(bowl(optimizer, params))


def with_graph(optimizer: Any, params: Any) -> None:
    bowl(optimizer, params)(create_graph=True)
    optimizer.step()


def with_sparse(optimizer: Any, params: Any) -> None:
    # `to_sparse` would leave out the rows that are zero.
    for p in (p for p in params if p.grad is not None and not p.grad.is_sparse):
        rows = torch.arange(len(p) if p.ndim else 0, device=p.device)[None]
        p.grad = torch.sparse_coo_tensor(rows, p.grad, p.shape) if p.ndim else p.grad.to_sparse()
    optimizer.step()


def through_closure(optimizer: Any, params: Any, losses: Any = None) -> Any:
    """Take a step whose gradients exist only once the closure has run."""
    closure = bowl(optimizer, params, [] if losses is None else losses)
    for p in params:
        p.grad = None
    return optimizer.step(closure)


def through_compile(optimizer: Any, params: Any) -> None:
    torch.compile(optimizer.step, backend="aot_eager")()


class TorchRun:
    def __init__(
        self,
        make: Any,
        weights: Any,
        dtype: str,
        groups: Any = (),
        layout: Any = None,
        through: Any = None,
    ) -> None:
        self.make, self.dtype = make, getattr(torch, dtype)
        self.groups, self.layout, self.through = groups, layout, through
        self.params = [torch.nn.Parameter(self.tensor(x, "weights")) for x in weights]
        self.renew()

    def tensor(self, values: Any, role: str) -> Any:
        x = torch.tensor(np.asarray(values), dtype=self.dtype)
        return self.layout(x, role) if self.layout else x

    def seed(self, seed: int) -> None:
        for set_seed in (random.seed, np.random.seed, torch.manual_seed):
            set_seed(seed)

    def renew(self) -> None:
        self.seed(0)
        groups = [
            {"params": [self.params[i] for i in own], **settings} for own, settings in self.groups
        ]
        self.optimizer = self.make(groups or self.params)
        self.train(True)

    def train(self, is_on: bool) -> None:
        if hasattr(self.optimizer, "train"):
            self.optimizer.train() if is_on else self.optimizer.eval()

    def write(self, weights: Any) -> None:
        for p, x in zip(self.params, weights):
            p.data.copy_(self.tensor(x, "weights"))

    def read(self) -> Any:
        return [p.detach().cpu().double().numpy().copy() for p in self.params]

    def step(self, number: int, gradients: Any) -> None:
        self.seed(number + 1)
        for p, g in zip(self.params, gradients):
            if isinstance(g, tuple):
                p.grad = torch.sparse_coo_tensor([g[0]], self.tensor(g[1], "gradients"), p.shape)
            else:
                p.grad = None if g is None else self.tensor(g, "gradients")
        self.through(self.optimizer, self.params) if self.through else self.optimizer.step()

    def save(self) -> Any:
        return copy.deepcopy(self.optimizer.state_dict())

    def restore(self, weights: Any, state: Any) -> None:
        self.write(weights)
        self.optimizer.load_state_dict(copy.deepcopy(state))

    def duplicate(self, pickled: bool) -> None:
        held = self.optimizer, self.params
        copied = pickle.loads(pickle.dumps(held)) if pickled else copy.deepcopy(held)
        # The original goes its own way, which must leave the copy alone.
        self.step(0, [np.full(p.shape, 5.0) for p in self.params])
        self.optimizer, self.params = copied

    def change(self, group: int, settings: Any) -> None:
        self.optimizer.param_groups[group].update(settings)

    def set_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate

    def add_group(self, own: Any, settings: Any) -> None:
        self.optimizer.add_param_group({"params": [self.params[i] for i in own], **settings})
        self.train(True)

    def overflow(self) -> None:
        scaler = torch.amp.GradScaler(self.params[0].device.type)
        for p in self.params:
            p.grad = scaler.scale(torch.full_like(p, float("inf")))
        scaler.step(self.optimizer)
