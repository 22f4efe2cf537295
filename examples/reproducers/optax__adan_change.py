"""Adan weights the gradient's change by 1 − b2, where its paper and its authors' code have b2.

With the default of 0.92, little is left of the Nesterov term.

Found by: dense_updates
In: adan
"""

import jax.numpy as jnp
import optax

B1, B2, B3 = 0.98, 0.92, 0.99


def second_step(weight):
    """For the gradients 1 and 2, whose change is 0 and then 1."""
    m, d = (B1 + 2) / (B1 + 1), 1 / (B2 + 1)
    v = (B3 + (2 + weight) ** 2) / (B3 + 1)
    return -(m + weight * d) / v**0.5


optimizer, x = optax.adan(1.0, B1, B2, B3), jnp.zeros(1)
state = optimizer.init(x)
for g in (1.0, 2.0):
    update, state = optimizer.update(jnp.full(1, g), state, x)
got = float(update[0])
is_wrong = abs(got - second_step(1 - B2)) < 1e-4 < abs(got - second_step(B2))
print("reproduced" if is_wrong else "fixed", f"({got:.4f}, and not {second_step(B2):.4f})")
