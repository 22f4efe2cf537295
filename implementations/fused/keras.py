"""The fused optimizers for Keras 3 on TensorFlow.

Each takes the arguments of `keras.optimizers.Optimizer`, and also `sparse` ("dense" or "lazy"),
`lr_multiplier` (from a prefix of a variable's path to a factor on its rate), and `native` (whether
dense updates on a CPU use a compiled op). Import this module before you load a model that was saved
with one.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar, Mapping

import keras

from . import _rules
from . import sign_decay as _sign_decay
from ._keras_base import Fused
from ._step import Stepper
from ._validation import (
    is_variable,
    require_in_range,
    require_schedule,
)

__all__ = ["AMSGrad", "Adam", "AdamW", "Adamirror", "PowerSign", "RAdam"]

# A rule starts without its settings, which then go through the properties that check them.
_UNSET = object()


def _setting(name: str, field: str, **limits: Any) -> Any:
    """An attribute that lives in the rule, so that assigning it changes steps not yet traced.

    A variable is kept, and read on each step.
    """

    def assign(optimizer: Fused, value: Any) -> None:
        require_in_range(name, value.numpy() if is_variable(value) else value, **limits)
        setattr(optimizer._stepper.rule, field, value if is_variable(value) else float(value))

    return property(lambda optimizer: getattr(optimizer._stepper.rule, field), assign)


class _AdamFamily(Fused):
    _rule: ClassVar[type[_rules.Adam]]

    beta_1 = _setting("beta_1", "beta1", below=1)
    beta_2 = _setting("beta_2", "beta2", below=1)
    epsilon = _setting("epsilon", "epsilon")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        *,
        sparse: str = "dense",
        lr_multiplier: Mapping[str, float] | None = None,
        native: bool = False,
        **kwargs: Any,
    ) -> None:
        rule = self._rule(_UNSET, _UNSET, _UNSET)
        super().__init__(learning_rate, Stepper(rule, sparse, lr_multiplier, native), **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def get_config(self) -> dict[str, Any]:
        own = {name: float(getattr(self, name)) for name in ("beta_1", "beta_2", "epsilon")}
        return {**super().get_config(), **own}


class Adam(_AdamFamily):
    """Adam, with epsilon where Keras's own has it ("hat"), and its `amsgrad` switch."""

    _rule = _rules.Adam

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        *,
        sparse: str = "dense",
        lr_multiplier: Mapping[str, float] | None = None,
        native: bool = False,
        **kwargs: Any,
    ) -> None:
        moments = beta_1, beta_2, epsilon
        kwargs.update(sparse=sparse, lr_multiplier=lr_multiplier, native=native)
        super().__init__(learning_rate, *moments, **kwargs)
        self.amsgrad = amsgrad
        if amsgrad:
            self._stepper.rule = _rules.AMSGrad(self.beta_1, self.beta_2, self.epsilon)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "amsgrad": self.amsgrad}


class AdamW(Adam):
    """Adam with a weight decay that is scaled by the rate. It has `exclude_from_weight_decay`."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        decay = require_in_range("weight_decay", weight_decay)
        super().__init__(
            learning_rate, beta_1, beta_2, epsilon, amsgrad, weight_decay=decay, **kwargs
        )


class AMSGrad(_AdamFamily):
    """AMSGrad, debiased after the maximum ("raw")."""

    _rule = _rules.AMSGrad


class RAdam(_AdamFamily):
    """RAdam, which follows the momentum until ρ passes 5."""

    _rule = _rules.RAdam


class Adamirror(_AdamFamily):
    """Optimistic Adam: twice this step, less the one before."""

    _rule = _rules.Adamirror


class PowerSign(Fused):
    """PowerSign. `sign_decay` is a function of the step, such as one from `fused.sign_decay`."""

    base = _setting("base", "base", zero=False)
    beta = _setting("beta", "beta", below=1)
    sign_decay = property(lambda self: self._stepper.rule.sign_decay)

    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: float = math.e,
        beta: float = 0.9,
        sign_decay: Any = None,
        *,
        sparse: str = "dense",
        lr_multiplier: Mapping[str, float] | None = None,
        native: bool = False,
        **kwargs: Any,
    ) -> None:
        rule = _rules.PowerSign(_UNSET, _UNSET, require_schedule("sign_decay", sign_decay))
        super().__init__(learning_rate, Stepper(rule, sparse, lr_multiplier, native), **kwargs)
        self.base, self.beta = base, beta

    def get_config(self) -> dict[str, Any]:
        decay = keras.saving.serialize_keras_object(self.sign_decay)
        own = {"base": float(self.base), "beta": float(self.beta), "sign_decay": decay}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        decay = keras.saving.deserialize_keras_object(config.get("sign_decay"), custom_objects)
        return super().from_config({**config, "sign_decay": decay}, custom_objects)


_DECAYS = (_sign_decay.Linear, _sign_decay.Cosine, _sign_decay.Restart)
for _class in (Adam, AdamW, AMSGrad, RAdam, Adamirror, PowerSign, *_DECAYS):
    keras.saving.register_keras_serializable("optconform")(_class)
