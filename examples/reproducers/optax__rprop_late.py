"""Rprop takes each step one call late, so its first step is none.

Found by: dense_updates
In: rprop
"""

import jax.numpy as jnp
import optax

optimizer, x, steps = optax.rprop(0.1), jnp.zeros(1), []
state = optimizer.init(x)
for _ in range(3):
    update, state = optimizer.update(jnp.ones(1), state, x)
    steps.append(round(float(update[0]), 4))
# Its docs call the learning rate "the initial step size".
print("reproduced" if steps == [0, -0.1, -0.12] else "fixed", f"({steps})")
