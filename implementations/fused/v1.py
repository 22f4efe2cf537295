"""The fused optimizers as `tf.compat.v1.train.Optimizer`s.

Each also takes `sparse` ("dense" or "lazy"), `lr_multiplier` (from a prefix of a variable's name
to a factor on its rate), and `native` (whether dense updates on a CPU use a compiled op).
"""

from __future__ import annotations

import math
import re
from typing import Any, ClassVar, Iterable, Mapping

import numpy as np
import tensorflow as tf

from . import _rules
from ._scalars import float64
from ._step import Stepper
from ._stock_state import on_restore
from ._tensors import state_dtype
from ._validation import (
    index_assertions,
    require_in_range,
    require_no_override,
    require_schedule,
)

__all__ = ["AMSGrad", "Adam", "AdamW", "Adamirror", "PowerSign", "RAdam"]

_HOOKS = [
    *("_create_slots", "_prepare", "_finish", "_apply_dense", "_resource_apply_dense"),
    *("_apply_sparse", "_apply_sparse_duplicate_indices"),
    *("_resource_apply_sparse", "_resource_apply_sparse_duplicate_indices"),
]


class _Fused(tf.compat.v1.train.Optimizer):
    """The base class's hooks see one variable at a time, so this replaces `apply_gradients`."""

    def __init__(
        self, learning_rate: Any, stepper: Stepper, use_locking: bool, name: str | None
    ) -> None:
        require_no_override(self, tf.compat.v1.train.Optimizer, _HOOKS)
        super().__init__(use_locking, name or type(self).__name__)
        self._learning_rate = require_in_range("learning_rate", learning_rate)
        self._stepper = stepper
        # Where the count starts, if it is made after a stock checkpoint was restored.
        self._first_count = np.int64(0)

    @tf.autograph.experimental.do_not_convert()  # type: ignore[untyped-decorator]
    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        global_step: Any = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Any:
        pairs = [
            (g if isinstance(g, tf.IndexedSlices) else tf.convert_to_tensor(g), variable)
            for g, variable in grads_and_vars
            if g is not None
        ]
        if not pairs:
            raise ValueError("No gradients provided for any variable.")
        replica = tf.distribute.get_replica_context()
        if replica is None:
            raise RuntimeError("Under a strategy, call apply_gradients inside strategy.run.")
        with tf.name_scope(name or self.get_name()) as scope:
            arguments = pairs, global_step, skip_gradients_aggregation, scope
            update = replica.merge_call(self._apply_everywhere, args=arguments)
        if not tf.executing_eagerly():
            tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TRAIN_OP, update)
        return update

    def _apply_everywhere(
        self,
        strategy: Any,
        pairs: list[tuple[Any, Any]],
        global_step: Any,
        are_summed: bool,
        scope: Any,
    ) -> Any:
        extended, variables = strategy.extended, [variable for _, variable in pairs]
        gradients = [gradient for gradient, _ in pairs]
        if not are_summed:
            gradients = extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs)
        if not self.get_slot_names():
            self._stepper.warn_of_unused_multipliers([variable.name for variable in variables])
        with tf.init_scope():
            first = min(variables, key=lambda variable: variable.name)
            steps = self._create_non_slot_variable(self._first_count, "steps", colocate_with=first)
            entries = [
                _rules.Entry(
                    variable,
                    [self._slot(variable, name) for name in self._stepper.rule.slots],
                    gradient,
                    self._stepper.multiplier(variable.name),
                    self._decay_of(variable),
                )
                for gradient, variable in zip(gradients, variables)
            ]

        def one_copy(value: Any) -> Any:
            return strategy.experimental_local_results(value)[0]

        with tf.control_dependencies(index_assertions(zip(map(one_copy, gradients), variables))):
            update = self._stepper.apply(strategy, entries, steps, self._learning_rate)
        with tf.control_dependencies([update]):
            last = [extended.update(v, _constrain) for v in variables if one_copy(v).constraint]
            counters = [steps] if global_step is None else [steps, global_step]
            last += [extended.update(counter, _increment) for counter in counters]
        return tf.group([op for op in last if op is not None], name=one_copy(scope))

    def _decay_of(self, variable: Any) -> Any:
        return None

    def _slot(self, variable: Any, name: str) -> Any:
        dtype = state_dtype(variable.dtype)
        if not variable.shape.is_fully_defined() and self.get_slot(variable, name) is None:
            zeros = tf.zeros(tf.shape(_value_or_start(variable)), dtype)
            return self._get_or_make_slot(variable, zeros, name, self.get_name())
        return self._get_or_make_slot_with_initializer(
            variable, tf.compat.v1.zeros_initializer(), variable.shape, dtype, name, self.get_name()
        )

    def _create_or_restore_slot_variable(
        self, slot_variable_position: Any, slot_name: str, variable: Any
    ) -> Any:
        # The base class would restore a float32 slot into one of the variable's dtype.
        if tf.executing_eagerly():
            self._slot(variable, slot_name)
        return super()._create_or_restore_slot_variable(slot_variable_position, slot_name, variable)


def _value_or_start(variable: Any) -> Any:
    """In a graph, a slot's initialiser may run before its variable's."""
    if tf.executing_eagerly():
        return variable
    is_ready = tf.compat.v1.is_variable_initialized(variable)
    return tf.cond(is_ready, variable.read_value, lambda: variable.initial_value)


def _constrain(variable: Any) -> Any:
    return variable.assign(variable.constraint(variable.read_value()), read_value=False)


def _increment(counter: Any) -> Any:
    return counter.assign_add(1, read_value=False)


class _AdamFamily(_Fused):
    _rule: ClassVar[type[_rules.Adam]]

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str | None = None,
        *,
        sparse: str = "dense",
        lr_multiplier: Mapping[str, float] | None = None,
        native: bool = False,
    ) -> None:
        rule = self._rule(
            require_in_range("beta1", beta1, below=1),
            require_in_range("beta2", beta2, below=1),
            require_in_range("epsilon", epsilon),
        )
        stepper = Stepper(rule, sparse, lr_multiplier, native, use_locking)
        super().__init__(learning_rate, stepper, use_locking, name)

    def _lookup_dependency(self, name: str, *cached: Any) -> Any:
        if name == "beta2_power" and tf.executing_eagerly():
            on_restore(self, name, self._count_from)
        return super()._lookup_dependency(name, *cached)

    def _count_from(self, power: Any) -> Any:
        """Stock Adam keeps β2 to the power of the next step, until that underflows."""
        rule: Any = self._stepper.rule
        beta2, smallest = np.float32(float64(rule.beta2)), np.finfo(np.float32).tiny
        with np.errstate(divide="ignore"):
            steps = np.log(max(float(power), float(smallest))) / np.log(float(beta2)) - 1
        self._first_count = np.int64(max(round(steps), 0))
        count = self._get_non_slot_variable("steps")
        if count is not None:
            count.assign(self._first_count)
        return tf.Variable(power, trainable=False)


class Adam(_AdamFamily):
    """Adam, with epsilon where TensorFlow's own has it ("hat")."""

    _rule = _rules.Adam


class AdamW(_AdamFamily):
    """Adam with a weight decay that is scaled by the rate. The defaults are Keras's."""

    _rule = _rules.Adam

    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: Any = 0.004,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-7,
        use_locking: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name, **kwargs)
        self._weight_decay = require_in_range("weight_decay", weight_decay)
        self.exclude_from_weight_decay()

    def exclude_from_weight_decay(
        self, var_list: Iterable[Any] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spare these variables, and those in whose name one of these patterns is found."""
        if self.get_slot_names():
            raise ValueError("exclude_from_weight_decay must be called before the first update")
        self._excluded = tuple(map(id, var_list or ())), tuple(var_names or ())

    def _decay_of(self, variable: Any) -> Any:
        variables, patterns = self._excluded
        is_named = any(re.search(pattern, variable.name) for pattern in patterns)
        return None if is_named or id(variable) in variables else self._weight_decay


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
    """PowerSign. `sign_decay_fn` is called with the number of steps that it has taken."""

    def __init__(
        self,
        learning_rate: Any = 0.1,
        base: Any = math.e,
        beta: Any = 0.9,
        sign_decay_fn: Any = None,
        use_locking: bool = False,
        name: str | None = None,
        *,
        sparse: str = "dense",
        lr_multiplier: Mapping[str, float] | None = None,
        native: bool = False,
    ) -> None:
        rule = _rules.PowerSign(
            require_in_range("base", base, zero=False),
            require_in_range("beta", beta, below=1),
            require_schedule("sign_decay_fn", sign_decay_fn),
        )
        stepper = Stepper(rule, sparse, lr_multiplier, native, use_locking)
        super().__init__(learning_rate, stepper, use_locking, name)
