"""optax."""

from optconform import Implementation, reference

from ._requirements import needs
from ._stock import namesakes

with needs("optax"):
    import optax
    import optax.contrib

IMPLEMENTATIONS = [
    *namesakes(optax),
    # Nesterov momentum is on by default, and is no part of the rule.
    Implementation.from_class(
        optax.optimistic_adam_v2, reference.Adamirror, arguments={"nesterov": False}
    ),
    Implementation.from_class(optax.contrib.muon, reference.Muon),
    Implementation.from_class(optax.contrib.ademamix, reference.AdEMAMix),
    Implementation.from_class(optax.contrib.adopt, reference.ADOPT),
    Implementation.from_class(optax.contrib.madgrad, reference.MADGRAD),
    Implementation.from_class(optax.contrib.schedule_free_adamw, reference.ScheduleFreeAdamW),
]
