"""Hand tensors to a constructor in the form that it asks for, and read them back as NumPy."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from typing import Any, Iterable, Sequence

import numpy as np
import torch
from torch import nn

from ...errors import NotOffered
from ...spelling import MODELS, NAMED, takes_weights_as
from .. import base
from ..trainer import built_in
from . import devices

# By their number of axes, the built-in model's weights that a trial's take the places of.
_PLACES = {
    1: ["linear.bias", "layer_norm.LayerNorm.weight", "layer_norm.LayerNorm.bias", "conv.bias"],
    2: ["linear.weight", "lm_head.weight", "embedding.weight"],
    4: ["conv.weight"],
}


def built(make: Any, parameters: list[Any] | None = None, device: str | None = None) -> Any:
    """Build an optimizer on the parameters, or else on samples.

    A function that makes its own groups may need a sample for each of them.
    """
    if not callable(make):
        return make
    if parameters is None:
        place = devices.named(device)
        with devices.current(place), contextlib.suppress(Exception):
            return built(make, samples(place, (8, 4)))
        with devices.current(place):
            return built(make, samples(place, (8, 4), (7,)))
    first = takes_weights_as(getattr(make, "func", make))
    if first not in (*NAMED, *MODELS):
        return make(parameters)
    if not all(map(torch.is_tensor, parameters)):
        raise NotOffered("groups, as it makes its own")
    model = (
        built_in_model([x.shape for x in built_in()]).to(parameters[0].device).requires_grad_(False)
    )
    free = {rank: iter(names) for rank, names in _PLACES.items()}
    for i, parameter in enumerate(parameters):
        place = next(free.get(parameter.ndim, iter(())), None)
        if not place:
            model.add_module(f"extra_{i}", torch.nn.Linear(1, 1, bias=False))
        layer, _, name = (place or f"extra_{i}.weight").rpartition(".")
        setattr(model.get_submodule(layer), name, parameter)
    return make(model if first in MODELS else list(model.named_parameters()))


def built_in_model(shapes: Sequence[Sequence[int]]) -> Any:
    """Return the model that a function gets, unless its user brings one. It is never called."""
    embedding, (outputs, inputs, *kernel), _, linear, _, norm, _, head = shapes
    layers = OrderedDict(
        embedding=nn.Embedding(*embedding),
        conv=nn.Conv2d(inputs, outputs, tuple(kernel)),
        linear=nn.Linear(*linear[::-1]),
        # Recipes look for "norm", for "layer_norm" or for "LayerNorm.weight".
        layer_norm=nn.Sequential(OrderedDict(LayerNorm=nn.LayerNorm(norm))),
        lm_head=nn.Linear(*head[::-1], bias=False),
    )
    return nn.Sequential(layers)


def samples(device: Any, *shapes: tuple[int, ...]) -> list[Any]:
    return [torch.nn.Parameter(torch.ones(shape, device=device)) for shape in shapes]


_PLAIN = (torch.Tensor, torch.nn.Parameter)


def has_intact_surroundings(view: Any) -> bool:
    """Whether the larger array that `view` may be a part of is unchanged outside it."""
    whole = view.new_empty(0).set_(view.untyped_storage())
    guards = int((whole == 7).sum()) - int((view == 7).sum())
    return bool(guards == whole.numel() - view.numel())


def to_float64(value: Any) -> np.ndarray:
    """Copy a tensor or a number to NumPy. A complex number becomes a last axis of two."""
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
    """Return the dtype that a value is stored in. A tensor subclass may report another."""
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
