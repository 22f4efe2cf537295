"""Keras 3 on its JAX and PyTorch backends. `tf` has it on TensorFlow."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ...events import Action
from ..api import Api, Framework
from ..capabilities import Capability, Mode, Role
from ..jax_optax import as_jax_starts

KERAS = Framework(
    "Keras",
    "keras",
    conventions={"output_axis": 1},
    borrowed=as_jax_starts,
    seed=lambda seed, device: sys.modules["keras"].utils.set_random_seed(seed),
    seed_lasts=True,
    internals=r"[/\\]keras[/\\]src\b",
)

_ROLES = frozenset({Role.USUAL, Role.ORDINARY, Role.DISTINCT, Role.UNTRACED, Role.LIVE})
# `fit` on JAX compiles `stateless_apply`, in which no variable may be written.
JIT = Mode(
    "jit",
    frozenset({Role.ORDINARY, Role.TRACED, Role.FASTEST}),
    lacks=frozenset({Capability.MISSING_GRADIENTS}),
)


def schedule_of(schedules: Any, function: Any) -> Any:
    """Wrap a function of the step as a schedule of the copy of Keras that has this module."""
    methods = {"__call__": lambda _, step: function(step), "get_config": lambda _: {}}
    return type("Schedule", (schedules.LearningRateSchedule,), methods)()


def _is_on(backend: str, optimizer: Any) -> bool:
    """Whether this is an optimizer of Keras 3, or its class, and Keras has this backend."""
    cls = optimizer if isinstance(optimizer, type) else type(optimizer)
    names = [base.__name__ for base in cls.__mro__ if base.__module__.startswith("keras.")]
    return "BaseOptimizer" in names and sys.modules["keras"].backend.backend() == backend


def _api(name: str, backend: str, trainer: str, *modes: Mode) -> Api:
    return Api(
        f"Keras 3 on {name}",
        KERAS,
        ".keras_backends.adapter:KerasAdapter",
        functools.partial(_is_on, backend),
        ("keras", backend),
        modes,
        has=frozenset(
            {
                Capability.DENSE,
                Capability.MISSING_GRADIENTS,
                Capability.RATE_ASSIGNED,
                Capability.RATE_AS_SCHEDULE,
                Capability.MULTIPLIERS,
                Capability.CONFIG,
                Capability.WEIGHTS_FILE,
                Capability.MODEL_FILE,
                Capability.FINALIZE,
                Capability.ITERATIONS,
                Capability.LOSS_SCALE,
                Capability.GPU,
                *([Capability.MUTABLE_GRADIENTS] if backend == "torch" else []),
            }
        ),
        actions=(
            Action.PARTIAL_STEP,
            Action.SAVE,
            Action.LOAD,
            Action.LOAD_THROUGH_CONFIG,
            Action.ROLL_BACK,
            Action.SET,
            Action.ADD_VARIABLE,
        ),
        stock_hazards=("float16_range", "bfloat16_settings", "float64_accuracy"),
        trainer=f".keras_backends.{trainer}",
    )


APIS: tuple[Api, ...] = (
    # On JAX, the wrapper for loss scaling works only without state.
    _api(
        "JAX",
        "jax",
        "jax_trainer:JaxKerasTrainer",
        Mode("eager", _ROLES, lacks=frozenset({Capability.LOSS_SCALE})),
        JIT,
    ),
    _api("PyTorch", "torch", "trainer:KerasTrainer", Mode("eager", _ROLES | {Role.FASTEST})),
)
