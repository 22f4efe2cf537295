"""While the learning rate rises, schedule-free AdamW weights each step by the next step's.

So the first weights, which no step has moved, count in the average of a run that warms up.

Found by: each_option, changing_rate
In: schedulefreeadamw
"""

import jax.numpy as jnp
import optax

optimizer, y = optax.contrib.schedule_free_adamw(1.0, warmup_steps=4), jnp.zeros(1)
state = optimizer.init(y)
for _ in range(2):
    update, state = optimizer.update(jnp.ones(1), state, y)
    y += update
# The two rates are 0 and 0.25. Weighted by their squares, the average is the second z alone.
x, z = float(optax.contrib.schedule_free_eval_params(state, y)[0]), float(state.z[0])
print("reproduced" if abs(x / z - 1) > 0.1 else "fixed", f"(average {x:.3f}, z {z:.3f})")
