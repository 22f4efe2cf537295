"""If the first gradients are all zero, the weights become NaN.

Found by: zero_gradients
In: optax.contrib.dadapt_adamw, optax.contrib.prodigy
"""

import jax.numpy as jnp
import optax


def end(optimizer):
    x = jnp.ones(2)
    state = optimizer.init(x)
    for _ in range(2):
        updates, state = optimizer.update(jnp.zeros(2), state, x)
        x = optax.apply_updates(x, updates)
    return float(x[0])


ends = [end(optax.contrib.dadapt_adamw()), end(optax.contrib.prodigy())]
print("reproduced" if jnp.isnan(jnp.array(ends)).all() else "fixed", ends)
