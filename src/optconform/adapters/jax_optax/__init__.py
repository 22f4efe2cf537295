"""optax, on JAX."""

import contextlib
import os
import sys
from typing import Iterator

from ...analysis.life import Action
from .. import hosting
from ..api import Api, Framework
from ..capabilities import Capability, Habit, Mode, Role


def spare_the_gpu() -> None:
    """JAX would otherwise claim most of the GPU's memory in each worker, when it first runs."""
    if not hosting.is_guest():
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@contextlib.contextmanager
def as_jax_starts() -> Iterator[None]:
    """Some inputs are meant to overflow, and a compiled mode must really be compiled."""
    jax = sys.modules.get("jax")
    with contextlib.ExitStack() as scopes:
        if jax:
            for setting in (jax.debug_nans, jax.debug_infs, jax.disable_jit):
                scopes.enter_context(setting(False))
            scopes.enter_context(jax.numpy_rank_promotion("allow"))
            scopes.enter_context(jax.numpy_dtype_promotion("standard"))
            scopes.enter_context(jax.transfer_guard("allow"))
        yield


JIT = Mode("jit", frozenset({Role.USUAL, Role.ORDINARY, Role.DISTINCT, Role.TRACED, Role.FASTEST}))
EAGER = Mode("eager", frozenset({Role.ORDINARY, Role.UNTRACED, Role.LIVE}))

API = Api(
    "optax",
    Framework(
        "optax",
        "optax",
        conventions={"output_axis": 1},
        prepare=spare_the_gpu,
        borrowed=as_jax_starts,
        internals=r"[/\\]jax[/\\]_src\b",
    ),
    ".jax_optax.adapter:OptaxAdapter",
    r"optax\..*\.GradientTransformation",
    ("jax", "optax"),
    (JIT, EAGER),
    has=frozenset(
        {Capability.DENSE, Capability.RATE_AS_SCHEDULE, Capability.MULTIPLIERS, Capability.GPU}
    ),
    unpromised=frozenset({Capability.RATE_AS_SCHEDULE}),
    habits=(Habit.LOSS,),
    has_links=True,
    actions=(Action.SAVE, Action.LOAD),
    stock_hazards=("float16_range",),
    trainer=".jax_optax.trainer:OptaxTrainer",
    team=".jax_optax.shards:JaxTeam",
    on_ranks=frozenset({Capability.SHARDS, Capability.REPLICAS}),
)
