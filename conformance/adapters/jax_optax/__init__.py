"""optax, on JAX."""

from ...analysis.life import Action
from ..api import Api, Framework
from ..capabilities import Capability, Mode, Role

JIT = Mode("jit", frozenset({Role.USUAL, Role.ORDINARY, Role.DISTINCT, Role.TRACED, Role.FASTEST}))
EAGER = Mode("eager", frozenset({Role.ORDINARY, Role.UNTRACED, Role.LIVE}))

API = Api(
    "optax",
    Framework("optax", "optax", conventions={"output_axis": 1}, internals=r"[/\\]jax[/\\]_src\b"),
    ".jax_optax.adapter:OptaxAdapter",
    r"optax\..*\.GradientTransformation",
    ("jax", "optax"),
    (JIT, EAGER),
    has=frozenset(
        {Capability.DENSE, Capability.RATE_AS_SCHEDULE, Capability.MULTIPLIERS, Capability.GPU}
    ),
    actions=(Action.SAVE, Action.LOAD),
)
