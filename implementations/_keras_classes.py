"""The classes that every generation of Keras has under the same names."""

from __future__ import annotations

from typing import Any

from optconform import Implementation, reference

_CLASSES = {reference.Adam: "Adam", reference.AMSGrad: "Adam", reference.AdamW: "AdamW"}


def keras_optimizers(module: Any, name: str) -> list[Implementation]:
    return [
        Implementation.from_class(getattr(module, cls), rule, name=name)
        for rule, cls in _CLASSES.items()
        if hasattr(module, cls)
    ]
