"""Any object with `step(weights, gradients)` on lists of NumPy arrays, or such a function."""

from __future__ import annotations

import inspect
from typing import Any

from ...events import Action
from ..api import Api, Framework
from ..capabilities import Capability, Mode, Role


def _takes_weights_and_gradients(optimizer: Any) -> bool:
    """Whether it steps on weights and gradients. With no base class, only its names can say so."""
    function: Any
    if inspect.isfunction(optimizer):
        function, skipped, is_step = optimizer, 0, False
    else:
        cls = optimizer if isinstance(optimizer, type) else type(optimizer)
        methods = [vars(base).get(name) for name in ("step", "__call__") for base in cls.__mro__]
        function, skipped = next(filter(inspect.isfunction, methods), None), 1
        is_step = hasattr(cls, "step")
    if function is None:
        return False
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    required = [p.name for p in named if p.default is p.empty]
    if len(required) != 2:
        return False
    first, second = required
    return _is_gradient(second, first) or (is_step and not _is_gradient(first, second))


def _is_gradient(name: str, weights: str) -> bool:
    return name in ("g", "gs", f"d{weights}", f"d_{weights}") or "grad" in name.lower()


_ROLES = {Role.USUAL, Role.ORDINARY, Role.DISTINCT, Role.UNTRACED, Role.LIVE, Role.FASTEST}

API = Api(
    "plain arrays",
    Framework("NumPy", "numpy", alias="np"),
    ".arrays.adapter:ArrayAdapter",
    _takes_weights_and_gradients,
    (),
    (Mode("arrays", frozenset(_ROLES)),),
    has=frozenset(
        {
            Capability.DENSE,
            Capability.MUTABLE_GRADIENTS,
            Capability.REUSED_GRADIENTS,
            Capability.BATCHES,
        }
    ),
    unpromised_dtypes=("float16", "float64"),
    lacks_dtypes={"bfloat16": "hold bfloat16"},
    actions=(Action.SAVE, Action.LOAD),
)
