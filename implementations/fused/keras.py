"""The fused optimizers for Keras 3 on TensorFlow.

Each takes the arguments of `keras.optimizers.Optimizer`, and also `sparse` ("dense" or "lazy") and
`lr_multiplier` (from a prefix of a variable's path to a factor on its rate). Import this module
before you load a model that was saved with one.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar, Mapping, Sequence

import keras
import numpy as np
import tensorflow as tf

from . import _rules
from . import sign_decay as _sign_decay
from ._step import Stepper
from ._tensors import state_dtype
from ._validation import (
    index_assertions,
    require_in_range,
    require_schedule,
)

if keras.__version__.startswith("2.") or keras.backend.backend() != "tensorflow":
    raise ImportError("these optimizers need Keras 3 on TensorFlow; otherwise use fused.v1")

__all__ = ["AMSGrad", "Adam", "Adamirror", "PowerSign", "RAdam"]

# A rule starts without its settings, which then go through the properties that check them.
_UNSET = object()


class _Fused(keras.optimizers.Optimizer):
    def __init__(self, learning_rate: Any, stepper: Stepper, **kwargs: Any) -> None:
        require_in_range("learning_rate", learning_rate)
        # Given a number, the base class would round it to float32.
        super().__init__(learning_rate if callable(learning_rate) else lambda: None, **kwargs)
        if not callable(learning_rate):
            start = keras.initializers.Constant(np.float64(learning_rate))
            self._learning_rate = self.add_variable(
                (), start, "float64", aggregation="only_first_replica", name="learning_rate"
            )
        self._stepper = stepper
        self._paths: list[str] = []
        self._shapes: list[list[int]] = []

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        paths = [getattr(variable, "path", variable.name) for variable in variables]
        shapes = [list(variable.shape) for variable in variables]
        # Loading can rename a model's layers, so the paths that it was saved with still count.
        if shapes != self._shapes:
            self._paths, self._shapes = paths, shapes
        self._stepper.warn_of_unused_multipliers(self._paths)
        self._multipliers = [self._stepper.multiplier(path) for path in self._paths]
        self._slots = [
            self._add_slot(variable, path, name)
            for variable, path in zip(variables, paths)
            for name in self._stepper.rule.slots
        ]

    def _add_slot(self, variable: Any, path: str, name: str) -> Any:
        """`add_variable_from_reference` would take the variable's dtype."""
        with tf.distribute.get_strategy().extended.colocate_vars_with(_tf_variable(variable)):
            return self.add_variable(
                variable.shape,
                dtype=state_dtype(variable.dtype).name,
                name=f"{path.replace('/', '_').replace(':', '_')}_{name}",
            )

    @tf.autograph.experimental.do_not_convert()  # type: ignore[untyped-decorator]
    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> Any:
        variables = (
            self._trainable_variables if trainable_variables is None else trainable_variables
        )
        # Here, because the base class decays weights and accumulates before it updates.
        with tf.control_dependencies(index_assertions(zip(grads, variables))):
            return super().apply(grads, trainable_variables)

    @property
    def _counts_calls(self) -> bool:
        """While it accumulates, early Keras 3 counts, clips and decays on each call."""
        return bool(self.gradient_accumulation_steps) and not hasattr(self, "_iterations")

    def _clip_gradients(self, grads: Any) -> Any:
        return grads if self._counts_calls else super()._clip_gradients(grads)

    def _apply_weight_decay(self, variables: Any) -> None:
        if not self._counts_calls:
            super()._apply_weight_decay(variables)

    def _backend_update_step(
        self, grads: Any, trainable_variables: Any, learning_rate: Any
    ) -> None:
        """Keras 3.3's own tries to sum the replicas' gradients too late, and so does not."""
        if self._counts_calls:
            grads = super()._clip_gradients(grads)
            super()._apply_weight_decay(trainable_variables)
        pairs = list(zip(grads, map(_tf_variable, trainable_variables)))
        tf.__internal__.distribute.interim.maybe_merge_call(
            self._update_all,
            self._distribution_strategy,
            self._all_reduce_sum_gradients(pairs),
            learning_rate,
        )

    def _update_all(
        self, distribution: Any, grads_and_vars: Sequence[tuple[Any, Any]], learning_rate: Any
    ) -> None:
        count, entries = len(self._stepper.rule.slots), []
        for gradient, variable in grads_and_vars:
            i = self._get_variable_index(variable)
            slots = [slot.value for slot in self._slots[i * count : (i + 1) * count]]
            entries.append(_rules.Entry(variable, slots, gradient, self._multipliers[i]))
        if entries:
            calls = self.gradient_accumulation_steps
            steps = self.iterations // calls if self._counts_calls else self.iterations
            self._stepper.apply(distribution, entries, steps, learning_rate)

    def get_config(self) -> dict[str, Any]:
        # As pairs, because their order matters and JSON tools sort keys.
        multipliers = [list(item) for item in self._stepper.lr_multiplier.items()]
        own: dict[str, Any] = {"sparse": self._stepper.sparse, "lr_multiplier": multipliers}
        if multipliers:
            own.update(paths=list(self._paths), shapes=list(map(list, self._shapes)))
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = {**config, "lr_multiplier": dict(config.get("lr_multiplier") or ())}
        paths, shapes = config.pop("paths", []), config.pop("shapes", [])
        optimizer = super().from_config(config, custom_objects)
        optimizer._paths, optimizer._shapes = paths, shapes
        return optimizer


def _tf_variable(variable: Any) -> Any:
    return variable if isinstance(variable, tf.Variable) else variable.value


def _setting(name: str, field: str, **limits: Any) -> Any:
    """An attribute that lives in the rule, so that assigning it changes steps not yet traced."""

    def assign(optimizer: _Fused, value: float) -> None:
        setattr(optimizer._stepper.rule, field, float(require_in_range(name, value, **limits)))

    return property(lambda optimizer: getattr(optimizer._stepper.rule, field), assign)


class _AdamFamily(_Fused):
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
        **kwargs: Any,
    ) -> None:
        rule = self._rule(_UNSET, _UNSET, _UNSET)
        super().__init__(learning_rate, Stepper(rule, sparse, lr_multiplier), **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def get_config(self) -> dict[str, Any]:
        own = {"beta_1": self.beta_1, "beta_2": self.beta_2, "epsilon": self.epsilon}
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
        **kwargs: Any,
    ) -> None:
        moments = beta_1, beta_2, epsilon
        super().__init__(
            learning_rate, *moments, sparse=sparse, lr_multiplier=lr_multiplier, **kwargs
        )
        self.amsgrad = amsgrad
        if amsgrad:
            self._stepper.rule = _rules.AMSGrad(self.beta_1, self.beta_2, self.epsilon)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "amsgrad": self.amsgrad}


class AMSGrad(_AdamFamily):
    """AMSGrad, debiased after the maximum ("raw")."""

    _rule = _rules.AMSGrad


class RAdam(_AdamFamily):
    """RAdam, which follows the momentum until ρ passes 5."""

    _rule = _rules.RAdam


class Adamirror(_AdamFamily):
    """Optimistic Adam: twice this step, less the one before."""

    _rule = _rules.Adamirror


class PowerSign(_Fused):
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
        **kwargs: Any,
    ) -> None:
        rule = _rules.PowerSign(_UNSET, _UNSET, require_schedule("sign_decay", sign_decay))
        super().__init__(learning_rate, Stepper(rule, sparse, lr_multiplier), **kwargs)
        self.base, self.beta = base, beta

    def get_config(self) -> dict[str, Any]:
        decay = keras.saving.serialize_keras_object(self.sign_decay)
        return {**super().get_config(), "base": self.base, "beta": self.beta, "sign_decay": decay}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        decay = keras.saving.deserialize_keras_object(config.get("sign_decay"), custom_objects)
        return super().from_config({**config, "sign_decay": decay}, custom_objects)


_DECAYS = (_sign_decay.Linear, _sign_decay.Cosine, _sign_decay.Restart)
for _class in (Adam, AMSGrad, RAdam, Adamirror, PowerSign, *_DECAYS):
    keras.saving.register_keras_serializable("optconform")(_class)
