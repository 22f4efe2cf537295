"""Any object with `step(weights, gradients)` on lists of NumPy arrays, or such a function."""

from __future__ import annotations

import inspect
from typing import Any

from ...analysis.life import Action
from ..api import Api, Framework
from ..capabilities import Capability, Mode, Role


def _takes_weights_and_gradients(optimizer: Any) -> bool:
    """There is no base class to know it by, so the second argument's name must say what it is."""
    function: Any
    if inspect.isfunction(optimizer):
        function, skipped = optimizer, 0
    else:
        cls = optimizer if isinstance(optimizer, type) else type(optimizer)
        methods = [vars(base).get(name) for name in ("step", "__call__") for base in cls.__mro__]
        function, skipped = next(filter(inspect.isfunction, methods), None), 1
    if function is None:
        return False
    parameters = list(inspect.signature(function).parameters.values())[skipped:]
    required = [p.name for p in parameters if p.default is p.empty]
    return len(required) == 2 and (required[1] in ("g", "gs") or "grad" in required[1])


_ROLES = {Role.USUAL, Role.ORDINARY, Role.DISTINCT, Role.UNTRACED, Role.LIVE, Role.FASTEST}

API = Api(
    "plain arrays",
    Framework("NumPy", "numpy", alias="np"),
    ".arrays.adapter:ArrayAdapter",
    _takes_weights_and_gradients,
    (),
    (Mode("arrays", frozenset(_ROLES)),),
    has=frozenset({Capability.DENSE, Capability.MUTABLE_GRADIENTS, Capability.BATCHES}),
    unpromised_dtypes=("float16", "float64"),
    lacks_dtypes={"bfloat16": "hold bfloat16"},
    actions=(Action.SAVE, Action.LOAD),
)
