"""Hand tensors to a constructor in the form that it asks for, and read them back as NumPy."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable

import numpy as np
import torch

from ...errors import NotOffered
from ...spelling import MODELS, NAMED, takes_weights_as
from .. import base
from . import devices

# By the number of axes of their weights. Some functions choose a group by the type of the layer.
_LAYERS = {
    1: lambda: torch.nn.LayerNorm(1),
    3: lambda: torch.nn.Conv1d(1, 1, 1),
    4: lambda: torch.nn.Conv2d(1, 1, 1),
}


def built(make: Any, parameters: list[Any] | None = None, device: str | None = None) -> Any:
    """Build an optimizer on the parameters, or else on samples.

    A function that makes its own groups may need a sample for each of them.
    """
    if not callable(make):
        return make
    if parameters is None:
        place = devices.named(device)
        with contextlib.suppress(Exception):
            return built(make, samples(place, (8, 4)))
        return built(make, samples(place, (8, 4), (7,)))
    first = takes_weights_as(getattr(make, "func", make))
    if first not in (*NAMED, *MODELS):
        return make(parameters)
    if not all(map(torch.is_tensor, parameters)):
        raise NotOffered("groups, as it makes its own")
    model = torch.nn.Sequential(*map(_layer, parameters))
    return make(model if first in MODELS else list(model.named_parameters()))


def samples(device: Any, *shapes: tuple[int, ...]) -> list[Any]:
    return [torch.nn.Parameter(torch.ones(shape, device=device)) for shape in shapes]


def _layer(parameter: Any) -> Any:
    layer = _LAYERS.get(parameter.ndim, lambda: torch.nn.Linear(1, 1))()
    layer.weight, layer.bias = parameter, None
    return layer


_PLAIN = (torch.Tensor, torch.nn.Parameter)


def has_intact_surroundings(view: Any) -> bool:
    """Whether the larger array that `view` may be a part of is unchanged outside it."""
    whole = view.new_empty(0).set_(view.untyped_storage())
    guards = int((whole == 7).sum()) - int((view == 7).sum())
    return bool(guards == whole.numel() - view.numel())


def to_float64(value: Any) -> np.ndarray:
    """A complex number becomes a last axis of two."""
    if type(value) in _PLAIN and value.dtype is torch.float32:
        # Most runs spend more time here than in their steps.
        return np.array(value.numpy(force=True), np.float64)
    if not torch.is_tensor(value):
        return np.array(value, np.float64)
    tensor = value.detach().cpu()
    if dtype_of(value) == base.QUANTIZED:
        tensor = tensor.dequantize()
    elif type(tensor) is not torch.Tensor:
        # A subclass need not hold its own numbers.
        tensor, wrapper = torch.empty(tensor.shape, dtype=tensor.dtype), tensor
        tensor.copy_(wrapper)
    return np.array(
        (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().numpy()
    )


def dtype_of(value: Any) -> str:
    """A subclass reports the dtype that it stands for, and may hold its numbers in another."""
    if not torch.is_tensor(value):
        return "float64"
    held = max(filter(torch.is_tensor, vars(value).values()), key=torch.numel, default=value)
    return base.dtype_name(str(held.dtype).rpartition(".")[2], held.numel())


def put_back_scalars(loaded: Any, saved: Any) -> None:
    """Give a loaded state the single numbers that were saved, however deep they lie."""
    if isinstance(loaded, dict) and isinstance(saved, dict):
        keys: Iterable[Any] = loaded.keys() & saved.keys()
    elif isinstance(loaded, list) and isinstance(saved, list):
        keys = range(min(len(loaded), len(saved)))
    else:
        return
    for key in keys:
        if torch.is_tensor(saved[key]) and saved[key].numel() == 1:
            loaded[key] = saved[key]
        else:
            put_back_scalars(loaded[key], saved[key])
