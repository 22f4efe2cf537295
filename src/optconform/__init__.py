"""A conformance suite for gradient optimizers.

Public: `Implementation`, `reference`, the optimizers in `implementations.fused`, the command line
and the pytest options. Every other module is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import reference
    from .contract.implementation import Implementation

__all__ = ["Implementation", "reference"]


def __getattr__(name: str) -> Any:
    """Every pytest run imports this package for its plugin, and must not get NumPy with it."""
    if name == "reference":
        return importlib.import_module(".reference", __name__)
    if name == "Implementation":
        return importlib.import_module(".contract.implementation", __name__).Implementation
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
