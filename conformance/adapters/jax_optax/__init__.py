"""optax, on JAX."""

import os

from ...analysis.life import Action
from .. import hosting
from ..api import Api, Framework
from ..capabilities import Capability, Mode, Role


def spare_the_gpu() -> None:
    """JAX would otherwise claim most of the GPU's memory in each worker, when it first runs."""
    if not hosting.is_guest():
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


JIT = Mode("jit", frozenset({Role.USUAL, Role.ORDINARY, Role.DISTINCT, Role.TRACED, Role.FASTEST}))
EAGER = Mode("eager", frozenset({Role.ORDINARY, Role.UNTRACED, Role.LIVE}))

API = Api(
    "optax",
    Framework(
        "optax",
        "optax",
        conventions={"output_axis": 1},
        prepare=spare_the_gpu,
        internals=r"[/\\]jax[/\\]_src\b",
    ),
    ".jax_optax.adapter:OptaxAdapter",
    r"optax\..*\.GradientTransformation",
    ("jax", "optax"),
    (JIT, EAGER),
    has=frozenset(
        {Capability.DENSE, Capability.RATE_AS_SCHEDULE, Capability.MULTIPLIERS, Capability.GPU}
    ),
    actions=(Action.SAVE, Action.LOAD),
)
