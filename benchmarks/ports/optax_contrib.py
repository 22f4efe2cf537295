"""Those of optax's newer optimizers that break a law."""

from optax import contrib

from optconform import Implementation

PORTS = [
    Implementation.from_class(make, None, name=f"optax.contrib.{make.__name__}")
    for make in (contrib.dadapt_adamw, contrib.prodigy)
]
