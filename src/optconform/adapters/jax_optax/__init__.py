"""optax, on JAX."""

import contextlib
import sys
from typing import Iterator

from ...events import Action
from ..api import Api, Framework
from ..capabilities import Capability, Mode, Requirement, Role

_DEFAULTS = {
    "debug_nans": False,
    "debug_infs": False,
    "disable_jit": False,
    "numpy_rank_promotion": "allow",
    "numpy_dtype_promotion": "standard",
    "transfer_guard": "allow",
}


@contextlib.contextmanager
def as_jax_starts() -> Iterator[None]:
    """Undo a user's debugging settings: some inputs overflow, and `jit` must really compile."""
    with contextlib.ExitStack() as scopes:
        for name, value in _DEFAULTS.items() if "jax" in sys.modules else ():
            scopes.enter_context(getattr(sys.modules["jax"], name)(value))
        yield


JIT = Mode("jit", frozenset({Role.USUAL, Role.ORDINARY, Role.DISTINCT, Role.TRACED, Role.FASTEST}))
EAGER = Mode("eager", frozenset({Role.ORDINARY, Role.UNTRACED, Role.LIVE}))

API: Api = Api(
    "optax",
    Framework(
        "optax",
        "optax",
        conventions={"output_axis": 1},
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
    requirements=(Requirement.LOSS,),
    oldest={"jax": ("0.4.26", "0.5.1"), "optax": ("0.2.2", "0.2.2")},
    has_links=True,
    actions=(Action.SAVE, Action.LOAD),
    stock_hazards=("float16_range",),
    trainer=".jax_optax.trainer:OptaxTrainer",
    team=".jax_optax.shards:JaxTeam",
    on_ranks=frozenset({Capability.SHARDS, Capability.REPLICAS}),
)
