"""JAX's devices."""

from __future__ import annotations

import functools
from typing import Any

import jax

from ...analysis.errors import NotRun, SkipKind
from ..base import parts_of_device


@functools.lru_cache(maxsize=None)
def named(name: str | None) -> Any:
    """Where an array really lies that was asked to lie there."""
    kind, index = parts_of_device(name or "cpu")
    try:
        (device,) = jax.device_put(0.0, jax.devices(kind)[index]).devices()
    except (RuntimeError, IndexError) as error:
        raise NotRun(SkipKind.NO_HARDWARE, f"JAX sees no device {name}") from error
    return device


def description(device: Any) -> str:
    return str(device) if device.platform == "cpu" else f"{device} ({device.device_kind})"


def accelerator() -> str | None:
    return None if jax.default_backend() == "cpu" else str(jax.default_backend())
