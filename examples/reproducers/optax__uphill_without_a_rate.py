"""At its default learning rate of None, every step goes uphill.

Found by: downhill
In: adadelta
"""

import jax.numpy as jnp
import optax

optimizer, x = optax.adadelta(), jnp.zeros(1)
updates, _ = optimizer.update(jnp.ones(1), optimizer.init(x), x)
print("reproduced" if updates[0] > 0 else "fixed", f"({updates[0]:.3g} under a gradient of 1)")
