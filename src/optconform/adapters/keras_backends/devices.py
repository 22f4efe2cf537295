"""Keras's devices, which are those of its backend."""

from __future__ import annotations

import importlib
from typing import Any

import keras

from ..base import parts_of_device


def of_backend() -> Any:
    folder = "jax_optax" if keras.backend.backend() == "jax" else "pytorch"
    return importlib.import_module(f"..{folder}.devices", __package__)


def spelled(name: str | None) -> str:
    return "{}:{}".format(*parts_of_device(name or "cpu"))
