"""One folder a framework: what it can do, how its optimizers are known, and how they are driven.

A folder's `__init__` declares its APIs and imports no framework. Only its other files do.
"""

from . import arrays, jax_optax, keras_backends, pytorch, tf

# The first that recognises an optimizer drives it.
APIS = (*keras_backends.APIS, *tf.APIS, pytorch.API, jax_optax.API, arrays.API)
