"""`torch.optim`."""

from __future__ import annotations

import functools
from typing import Any

from optconform import Implementation, reference
from optconform.implementations._requirements import needs

with needs("torch"):
    from torch import optim


def _register(rule: type[reference.Rule], cls: Any, name: str, **fixed: Any) -> Implementation:
    def build(h: Any) -> Any:
        decay = {"weight_decay": h.weight_decay} if rule is reference.AdamW else {}
        moments = {"betas": (h.beta1, h.beta2), "eps": h.epsilon}
        return functools.partial(cls, lr=h.learning_rate, **moments, **decay, **fixed)

    return Implementation(rule, build, name)


IMPLEMENTATIONS = [
    _register(reference.Adam, optim.Adam, "torch"),
    _register(reference.AMSGrad, optim.Adam, "torch", amsgrad=True),
    _register(reference.RAdam, optim.RAdam, "torch"),
    _register(reference.AdamW, optim.AdamW, "torch"),
    _register(reference.Adam, optim.SparseAdam, "torch.SparseAdam"),
]
