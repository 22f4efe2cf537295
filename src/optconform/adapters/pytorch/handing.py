"""Hand a constructor the parameters in the form that its first argument's name asks for."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any

import torch

from optconform.contract.spelling import MODELS, NAMED

from ...analysis.errors import NotRun, SkipKind
from . import devices

# By the number of axes of their weights. Some functions choose a group by the type of the layer.
_LAYERS = {
    1: lambda: torch.nn.LayerNorm(1),
    3: lambda: torch.nn.Conv1d(1, 1, 1),
    4: lambda: torch.nn.Conv2d(1, 1, 1),
}


def built(make: Any, parameters: list[Any] | None = None, device: str | None = None) -> Any:
    """Without `parameters`, on a sample. A function may need a weight for each of its groups."""
    if not callable(make):
        return make
    if parameters is None:
        place = devices.named(device)
        with contextlib.suppress(Exception):
            return built(make, samples(place, (8, 4)))
        return built(make, samples(place, (8, 4), (7,)))
    first = _first_argument(getattr(make, "func", make))
    if first not in (*NAMED, *MODELS):
        return make(parameters)
    if not all(map(torch.is_tensor, parameters)):
        raise NotRun(SkipKind.NOT_OFFERED, "groups, as it makes its own")
    model = torch.nn.Sequential(*map(_layer, parameters))
    return make(model if first in MODELS else list(model.named_parameters()))


@functools.lru_cache(maxsize=256)
def _first_argument(factory: Any) -> str:
    return next(iter(inspect.signature(factory).parameters), "")


def samples(device: Any, *shapes: tuple[int, ...]) -> list[Any]:
    return [torch.nn.Parameter(torch.ones(shape, device=device)) for shape in shapes]


def _layer(parameter: Any) -> Any:
    layer = _LAYERS.get(parameter.ndim, lambda: torch.nn.Linear(1, 1))()
    layer.weight, layer.bias = parameter, None
    return layer
