"""Beside a float16 weight, schedule-free AdamW averages float32 weights with float16's accuracy.

Found by: mixed_dtypes
In: schedulefreeadamw
"""

import jax.numpy as jnp
import optax


def last_weight(first_dtype):
    weights = [jnp.zeros(1, first_dtype), jnp.zeros(1)]
    optimizer = optax.contrib.schedule_free_adamw(0.5, eps=1e-3)
    state = optimizer.init(weights)
    for _ in range(3):
        updates, state = optimizer.update([jnp.ones_like(x) for x in weights], state, weights)
        weights = optax.apply_updates(weights, updates)
    return float(weights[1][0])


mixed, plain = last_weight("float16"), last_weight("float32")
is_wrong = abs(mixed / plain - 1) > 1e-5
print("reproduced" if is_wrong else "fixed", f"(beside float16: {mixed}, otherwise: {plain})")
