"""The one table of what each optimizer API has, and what its framework cannot do with it."""

from __future__ import annotations

import importlib
import re
from dataclasses import dataclass, field
from typing import Any, Iterable, Mapping

from optconform.conformance.harness.adapters.base import Run


@dataclass(frozen=True)
class Api:
    """Cases are generated for the words in `modes` and `has`, and skipped for those in `cannot`."""

    name: str
    adapter: str
    # Matches "module.Class" of a base class of the optimizer.
    base: str
    packages: tuple[str, ...]
    modes: tuple[str, ...]
    # The modes that can reach different code in a port. The first is the default.
    distinct_modes: tuple[str, ...]
    has: tuple[str, ...]
    cannot: Mapping[str, str] = field(default_factory=dict)
    # The base class does not promise these, so a port that raises on one does not offer it.
    optional: tuple[str, ...] = ()
    # Whether the API's own loss-scale wrapper counts a step that it skips.
    counts_skipped_steps: bool = False

    @property
    def words(self) -> set[str]:
        return {*self.modes, *self.has, *self.cannot}

    def knows(self, words: Iterable[str]) -> bool:
        """Whether a case with these words means anything in this API."""
        return _API_WORDS.intersection(words) <= self.words

    @property
    def run_class(self) -> type[Run]:
        module, name = self.adapter.split(":")
        found: type[Run] = getattr(importlib.import_module(f"{_ADAPTERS}.{module}"), name)
        return found


_ADAPTERS = "optconform.conformance.harness.adapters"
_GRAPH_MODES = ("eager", "function", "session", "ref")
_SPARSE = ("sparse", "repeats", "int64", "missing")
_TENSORFLOW = (
    *_SPARSE,
    "xla",
    "mirrored",
    "loss_scale",
    "second_cpu",
    "graph_ops",
    "bad_index",
)
_KERAS = (*_TENSORFLOW, "schedule", "assigned", "config", "iterations")
_NOT_KERAS = {
    "ref": "Keras optimizers do not take ref variables",
    "two_sessions": "a Keras optimizer belongs to one graph",
}

APIS = (
    Api(
        "v1",
        "tf_v1:V1Run",
        r"tensorflow.*\.training\.optimizer\.Optimizer",
        ("tensorflow",),
        _GRAPH_MODES,
        ("eager", "ref"),
        has=(
            *_TENSORFLOW,
            *("tensor", "variable", "callable", "schedule"),
            *("two_sessions", "minimize", "iterations", "graph_order"),
        ),
        optional=("callable", "schedule"),
    ),
    Api(
        "OptimizerV2",
        "tf_keras2:LegacyRun",
        r".*\.OptimizerV2",
        ("tensorflow", "keras", "tf_keras"),
        _GRAPH_MODES,
        ("eager",),
        has=(*_KERAS, "tensor", "variable", "callable", "minimize", "legacy", "graph_order"),
        cannot=_NOT_KERAS,
        counts_skipped_steps=True,
    ),
    Api(
        "Keras 2.11+",
        "tf_keras2:Keras2Run",
        r".*keras\..*\._BaseOptimizer",
        ("tensorflow", "keras", "tf_keras"),
        _GRAPH_MODES,
        ("eager",),
        has=(*_KERAS, "tensor", "minimize"),
        cannot={
            **_NOT_KERAS,
            "variable": "Keras 2.11+ copies a variable given as the rate",
            "callable": "Keras 2.11+ calls a callable rate only once",
        },
        counts_skipped_steps=True,
    ),
    Api(
        "Keras 3",
        "tf_keras3:Keras3Run",
        r"keras\..*\.BaseOptimizer",
        ("tensorflow", "keras"),
        _GRAPH_MODES,
        ("eager",),
        has=(*_KERAS, "callable"),
        cannot={
            **_NOT_KERAS,
            **dict.fromkeys(("tensor", "variable"), "Keras 3 takes no tensor as the rate"),
        },
    ),
    Api(
        "PyTorch",
        "pytorch:TorchRun",
        r"torch\.optim\.optimizer\.Optimizer",
        ("torch",),
        ("loop", "foreach", "fused"),
        ("loop", "foreach", "fused"),
        has=(*_SPARSE, "tensor", "assigned", "schedule", "groups"),
        optional=("tensor",),
    ),
    Api(
        "optax",
        "jax_optax:OptaxRun",
        r"optax\..*\.GradientTransformation",
        ("jax", "optax"),
        ("jit", "eager"),
        ("jit",),
        has=("schedule",),
    ),
)

# Words that only some APIs know. Any other word in a case applies to all of them.
_API_WORDS = set().union(*(api.words for api in APIS))


def api_of(optimizer: Any) -> Api | None:
    bases = [f"{base.__module__}.{base.__name__}" for base in type(optimizer).__mro__]
    return next((api for api in APIS for base in bases if re.fullmatch(api.base, base)), None)
