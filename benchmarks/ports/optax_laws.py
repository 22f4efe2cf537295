"""Those of optax's optimizers that break a law."""

import optax

from optconform import Implementation

_MAKERS = {
    "optax.contrib.dadapt_adamw": optax.contrib.dadapt_adamw,
    "optax.contrib.prodigy": optax.contrib.prodigy,
}

PORTS = [Implementation.from_class(make, None, name=name) for name, make in _MAKERS.items()]
