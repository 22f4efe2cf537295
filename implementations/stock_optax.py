"""optax."""

from __future__ import annotations

from typing import Any

from optconform import Implementation, reference
from optconform.implementations._requirements import needs

with needs("optax"):
    import optax


def _register(rule: type[reference.Rule], factory: Any, **fixed: Any) -> Implementation:
    def build(h: Any) -> Any:
        decay = {"weight_decay": h.weight_decay} if rule is reference.AdamW else {}
        return factory(h.learning_rate, b1=h.beta1, b2=h.beta2, eps=h.epsilon, **decay, **fixed)

    return Implementation(rule, build)


IMPLEMENTATIONS = [
    _register(reference.Adam, optax.adam),
    _register(reference.AMSGrad, optax.amsgrad),
    _register(reference.RAdam, optax.radam),
    # Nesterov momentum is on by default, and is no part of the rule.
    _register(reference.Adamirror, optax.optimistic_adam_v2, nesterov=False),
    _register(reference.AdamW, optax.adamw),
]
