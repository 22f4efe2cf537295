"""One folder a framework: what it can do, how its optimizers are known, and how they are driven.

A folder's `__init__` declares its APIs and imports no framework. Only its other files do.
"""

from . import jax_optax, pytorch, tf

APIS = (*tf.APIS, pytorch.API, jax_optax.API)
