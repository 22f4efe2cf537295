"""optax."""

from optconform import Implementation, reference

from ._requirements import needs

with needs("optax"):
    import optax

IMPLEMENTATIONS = [
    Implementation.from_class(optax.adam, reference.Adam),
    Implementation.from_class(optax.amsgrad, reference.AMSGrad),
    Implementation.from_class(optax.radam, reference.RAdam),
    # Nesterov momentum is on by default, and is no part of the rule.
    Implementation.from_class(
        optax.optimistic_adam_v2, reference.Adamirror, arguments={"nesterov": False}
    ),
    Implementation.from_class(optax.adamw, reference.AdamW),
]
