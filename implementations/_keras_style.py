"""Registrations for classes with Keras's argument names."""

from __future__ import annotations

from typing import Any

from optconform import Implementation, reference


def keras_style(rule: type[reference.Rule], cls: Any, name: str, **fixed: Any) -> Implementation:
    def build(h: Any) -> Any:
        decay = {"weight_decay": h.weight_decay} if rule is reference.AdamW else {}
        moments = {"beta_1": h.beta1, "beta_2": h.beta2, "epsilon": h.epsilon}
        return cls(learning_rate=h.learning_rate, **moments, **decay, **fixed)

    return Implementation(rule, build, name)


def keras_optimizers(module: Any, name: str) -> list[Implementation]:
    found = [
        keras_style(reference.Adam, module.Adam, name),
        keras_style(reference.AMSGrad, module.Adam, name, amsgrad=True),
    ]
    if hasattr(module, "AdamW"):
        found.append(keras_style(reference.AdamW, module.AdamW, name))
    return found
