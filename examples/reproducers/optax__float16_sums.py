"""A float16 matrix of 512 by 512 gets no update, because the sum in a norm overflows.

Found by: float16_sums
In: lamb, lars, novograd
"""

import jax
import optax


def moves(optimizer, dtype):
    x, gradient = (jax.random.normal(jax.random.key(i), (512, 512), dtype) for i in range(2))
    return bool(optimizer.update(gradient, optimizer.init(x / 4), x / 4)[0].any())


optimizers = [optax.lamb(0.1, eps=1e-3), optax.lars(0.1), optax.novograd(0.1, eps=1e-3)]
stuck = [moves(x, "float32") and not moves(x, "float16") for x in optimizers]
print("reproduced" if all(stuck) else "fixed", stuck)
