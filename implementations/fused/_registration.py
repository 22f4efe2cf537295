"""The fused optimizers as implementations, with their variants pinned."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from optconform import Implementation, reference

from . import sign_decay, v1

_HAT = {"epsilon_style": "hat"}
_VARIANTS: dict[type[reference.Rule], dict[str, Any]] = {
    reference.Adam: _HAT,
    reference.AMSGrad: {**_HAT, "maximum": "raw"},
    reference.RAdam: {**_HAT, "threshold": 5, "warm_up": "momentum"},
    reference.AdamW: {**_HAT, "decay_style": "scaled"},
    reference.PowerSign: {},
    reference.Adamirror: {**_HAT, "previous": "own", "first_step": "zero", "after_gap": "derived"},
}
_DECAYS = {"linear": sign_decay.Linear, "cosine": sign_decay.Cosine, "restart": sign_decay.Restart}


def _front_ends() -> dict[str, Any]:
    if not hasattr(tf.keras, "ops") or tf.keras.backend.backend() != "tensorflow":
        return {"v1": v1}
    from . import keras

    return {"v1": v1, "keras": keras}


def _sign_decay(decay: Any) -> Any:
    if decay is None:
        return None
    shape = () if decay.kind == "linear" else (decay.num_periods, decay.zero_after)
    return _DECAYS[decay.kind](decay.decay_steps, *shape)


def _register(
    rule: type[reference.Rule], module: Any, name: str, sparse: str, native: bool
) -> Implementation:
    def build(h: Any) -> Any:
        if rule is reference.PowerSign:
            own = [h.base, h.beta, _sign_decay(h.sign_decay)]
        else:
            decay = (h.weight_decay,) if rule is reference.AdamW else ()
            own = [*decay, h.beta1, h.beta2, h.epsilon]
        cls = getattr(module, rule.__name__)
        return cls(
            h.learning_rate, *own, sparse=sparse, lr_multiplier=h.lr_multiplier, native=native
        )

    return Implementation(
        rule, build, name, {**_VARIANTS[rule], "sparse": sparse, "step_count": "global"}
    )


DENSE, LAZY, NATIVE = (
    [
        _register(rule, module, f"{name}.{front_end}", sparse, native)
        for front_end, module in _front_ends().items()
        for rule in _VARIANTS
    ]
    for name, sparse, native in [
        ("fused", "dense", False),
        ("fused-lazy", "lazy", False),
        ("fused-native", "dense", True),
    ]
)
