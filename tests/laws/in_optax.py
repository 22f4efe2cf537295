"""optax's part in the laws."""

import jax
import jax.numpy as jnp
import optax

from tests.laws.flaws import LARGE, SERIAL_NUMBERS, WRONG_ONCE_RESUMED, Flaw

# Its other functions are links of a chain, or wrap an optimizer.
STOCK = {
    name: function
    for name, function in vars(optax).items()
    if callable(function) and getattr(function, "__module__", "") == optax.adam.__module__
}
VALUES = ("eager", "float16", "nesterov", "large", "late", "resumed")


def flawed(flaw):
    def Flawed(learning_rate=0.01, momentum=0.9, nesterov=False, note=""):
        serial = next(SERIAL_NUMBERS) if "resumed" in flaw.values else 0

        def update(steps, state, params=None):
            count, born_as = state

            def struck(step):
                strikes = flaw.strikes(
                    eager=lambda: not isinstance(step, jax.core.Tracer),
                    float16=lambda: step.dtype == jnp.float16,
                    nesterov=lambda: nesterov,
                    large=lambda: step.size > LARGE,
                    late=lambda: count >= flaw.late,
                    resumed=lambda: born_as != serial,
                )
                return jnp.where(strikes, flaw.share * step, step) if flaw.values else step

            return jax.tree.map(struck, steps), (count + 1, born_as)

        sabotage = optax.GradientTransformation(lambda _: (jnp.int32(0), jnp.int32(serial)), update)
        return optax.chain(optax.sgd(learning_rate, momentum, nesterov), sabotage)

    return Flawed


Momentum = flawed(Flaw())
Faulty = flawed(WRONG_ONCE_RESUMED)
