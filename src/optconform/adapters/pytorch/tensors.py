"""Tensors in each memory layout, and their way back to NumPy."""

from __future__ import annotations

from typing import Any, Iterable

import numpy as np
import torch

from .. import base
from ..capabilities import Layout

# Fills a larger array around a slice, where it must stay.
_GUARD = 7.0
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_FOR_WEIGHTS = {
    Layout.TRANSPOSED_WEIGHTS: Layout.TRANSPOSED,
    Layout.TRANSPOSED_GRADIENTS: None,
    Layout.SLICED_GRADIENTS: None,
}
_FOR_GRADIENTS = {
    Layout.TRANSPOSED_GRADIENTS: Layout.TRANSPOSED,
    Layout.TRANSPOSED_WEIGHTS: None,
    Layout.SLICED_WEIGHTS: None,
}


def layouts_for(layout: Layout | None) -> tuple[Layout | None, Layout | None]:
    """Those of the weights, and of the gradients."""
    if layout is None:
        return None, None
    return _FOR_WEIGHTS.get(layout, layout), _FOR_GRADIENTS.get(layout, layout)


def as_weight(tensor: Any, layout: Layout | None) -> Any:
    return _laid_out(tensor, layouts_for(layout)[0])


def as_gradient(tensor: Any, layout: Layout | None) -> Any:
    return _laid_out(tensor, layouts_for(layout)[1])


def _laid_out(tensor: Any, layout: Layout | None) -> Any:
    if layout is Layout.TRANSPOSED and tensor.ndim > 1:
        return tensor.transpose(0, -1).contiguous().transpose(0, -1)
    if layout is Layout.CHANNELS_LAST and tensor.ndim == 4:
        return tensor.contiguous(memory_format=torch.channels_last)
    if layout in (Layout.SLICED_WEIGHTS, Layout.SLICED_GRADIENTS):
        return torch.stack([tensor, torch.full_like(tensor, _GUARD)], dim=-1)[..., 0]
    if layout is Layout.OFFSET:
        guard = tensor.new_full((3,), _GUARD)
        return torch.cat([guard, tensor.reshape(-1), guard])[3:-3].view(tensor.shape)
    return tensor


def has_intact_surroundings(view: Any) -> bool:
    """Whether the larger array that `view` may be a part of is unchanged outside it."""
    whole = view.new_empty(0).set_(view.untyped_storage())
    guards = int((whole == _GUARD).sum()) - int((view == _GUARD).sum())
    return bool(guards == whole.numel() - view.numel())


def to_float64(value: Any) -> np.ndarray:
    """A complex number becomes a last axis of two."""
    if type(value) in _PLAIN and value.dtype is torch.float32:
        # Most runs spend more time here than in their steps.
        return np.array(value.numpy(force=True), np.float64)
    if not torch.is_tensor(value):
        return np.array(value, np.float64)
    tensor = value.detach().cpu()
    if dtype_of(value) == base.QUANTISED:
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
