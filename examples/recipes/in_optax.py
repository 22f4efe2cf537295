"""The recipe of in_torch.py, moved to optax."""

import jax
import optax


def recipe(params, warmup=200, total=5000):
    schedule = optax.warmup_cosine_decay_schedule(0.0, 3e-4, warmup, decay_steps=total)
    is_matrix = jax.tree.map(lambda x: x.ndim > 1, params)
    return optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adamw(schedule, b2=0.95, weight_decay=0.1, mask=is_matrix),
    )
