"""What makes a `Stepper` a Keras 3 optimizer."""

from __future__ import annotations

import functools
import itertools
import warnings
from typing import Any, Sequence

import keras
import numpy as np
import tensorflow as tf

from . import _rules
from ._build import Unavailable
from ._step import Stepper
from ._stock_state import in_keras_order, on_restore
from ._tensors import rows_in_use, state_dtype, summed_rows
from ._validation import index_assertions, require_no_override, require_number

if keras.__version__.startswith("2.") or keras.backend.backend() != "tensorflow":
    raise ImportError("these optimizers need Keras 3 on TensorFlow; otherwise use fused.v1")

from ._loss_scale import LossScaleOptimizer
from ._slot_lists import SlotList, restored

# Where Keras's own Adam keeps each kind of slot, and so where its checkpoints have them.
_STOCK_NAMES = {"m": "_momentums", "v": "_velocities", "vhat": "_velocity_hats"}


class Fused(keras.optimizers.Optimizer):
    def __init__(self, learning_rate: Any, stepper: Stepper, **kwargs: Any) -> None:
        require_no_override(self, keras.optimizers.Optimizer, ["update_step"])
        # Given a number, the base class would round it to float32.
        super().__init__(learning_rate if callable(learning_rate) else lambda: None, **kwargs)
        if not callable(learning_rate):
            start = keras.initializers.Constant(
                np.float64(require_number("learning_rate", learning_rate))
            )
            self._learning_rate = self.add_variable(
                (), start, "float64", aggregation="only_first_replica", name="learning_rate"
            )
        self._stepper = stepper
        self._paths: list[str] = []
        self._shapes: list[list[int]] = []
        # The positions of the variables that do not decay.
        self._undecayed: list[int] = []
        # The variables whose gradients were sparse before they were accumulated.
        self._sparse_keys: frozenset[Any] = frozenset()

    @property
    def native(self) -> bool:
        """Assigning it changes the steps that are not yet traced."""
        return self._stepper.native

    @native.setter
    def native(self, native: bool) -> None:
        self._stepper.set_native(native)

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        paths = [getattr(variable, "path", variable.name) for variable in variables]
        shapes = [list(variable.shape) for variable in variables]
        # Loading can rename a model's layers, so the paths that it was saved with still count.
        if shapes != self._shapes:
            self._paths, self._shapes, self._undecayed = paths, shapes, []
        excluded = [i for i, v in enumerate(variables) if not self._use_weight_decay(v)]
        self._undecayed = sorted({*self._undecayed, *excluded})
        self._stepper.warn_of_unused_multipliers(self._paths)
        self._multipliers = [self._stepper.multiplier(path) for path in self._paths]
        # They are made in the order of Keras's own Adam, so that saved weights fit both.
        names, slots = self._stepper.rule.slots, {}
        for group in (names[:2], names[2:]):
            for i, (variable, path) in enumerate(zip(variables, paths)):
                slots.update({(i, name): self._add_slot(variable, path, name) for name in group})
        self._slots = [slots[key] for key in itertools.product(range(len(paths)), names)]
        widened = [tf.as_dtype(v.dtype) != state_dtype(v.dtype) for v in variables]
        for name in names:
            own = [slots[i, name] for i in range(len(paths))]
            setattr(self, _STOCK_NAMES[name], SlotList(own, widened))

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
        self._require_own_strategy()
        if trainable_variables is not None:
            # It may be a generator, and is read more than once.
            trainable_variables = list(trainable_variables)
        variables = trainable_variables or self._trainable_variables
        if self._stepper.sparse == "lazy" and self.gradient_accumulation_steps:
            self._note_sparse(grads, variables)
        # Here, because the base class accumulates before it updates.
        with tf.control_dependencies(index_assertions(zip(grads, variables))):
            return super().apply(grads, trainable_variables)

    def _require_own_strategy(self) -> None:
        """Otherwise each replica would add to the one step count."""
        strategy = tf.distribute.get_strategy()
        if strategy.num_replicas_in_sync > 1 and strategy is not self._distribution_strategy:
            raise RuntimeError(
                f"This {type(self).__name__} was made outside the scope of the strategy that runs "
                "it. Make it within `with strategy.scope():`."
            )

    def _note_sparse(self, grads: Sequence[Any], variables: Sequence[Any]) -> None:
        sparse = [v for g, v in zip(grads, variables) if isinstance(g, tf.IndexedSlices)]
        self._sparse_keys |= frozenset(map(self._var_key, sparse))

    @property
    def _counts_calls(self) -> bool:
        """While it accumulates, early Keras 3 counts and clips on each call."""
        return bool(self.gradient_accumulation_steps) and not hasattr(self, "_iterations")

    def _clip_gradients(self, grads: Any) -> Any:
        return grads if self._counts_calls else self._clipped(grads)

    def _clipped(self, grads: Any) -> Any:
        """Keras would clip repeated rows before their sum, and make a lazy step dense."""
        if not (self.clipnorm or self.global_clipnorm or self.clipvalue):
            return super()._clip_gradients(grads)
        grads = [summed_rows(g) if isinstance(g, tf.IndexedSlices) else g for g in grads]
        clipped = super()._clip_gradients([getattr(g, "values", g) for g in grads])
        return [
            tf.IndexedSlices(new, g.indices, g.dense_shape)
            if isinstance(g, tf.IndexedSlices)
            else new
            for g, new in zip(grads, clipped)
        ]

    def _apply_weight_decay(self, variables: Any) -> None:
        """The step itself decays: at each variable's own rate, and only the rows that it moves."""

    def _backend_update_step(
        self, grads: Any, trainable_variables: Any, learning_rate: Any
    ) -> None:
        """Keras 3.3's own tries to sum the replicas' gradients too late, and so does not."""
        grads = self._clipped(grads) if self._counts_calls else grads
        pairs = [
            (rows_in_use(g) if self._var_key(v) in self._sparse_keys else g, _tf_variable(v))
            for g, v in zip(grads, trainable_variables)
        ]
        tf.__internal__.distribute.interim.maybe_merge_call(
            self._update_all,
            self._distribution_strategy,
            self._all_reduce_sum_gradients(pairs),
            learning_rate,
        )

    def _update_all(
        self, distribution: Any, grads_and_vars: Sequence[tuple[Any, Any]], learning_rate: Any
    ) -> None:
        count, entries, undecayed = len(self._stepper.rule.slots), [], set(self._undecayed)
        for gradient, variable in grads_and_vars:
            i = self._get_variable_index(variable)
            slots = [slot.value for slot in self._slots[i * count : (i + 1) * count]]
            decay = None if i in undecayed else self.weight_decay
            entries.append(_rules.Entry(variable, slots, gradient, self._multipliers[i], decay))
        if entries:
            calls = self.gradient_accumulation_steps
            steps = self.iterations // calls if self._counts_calls else self.iterations
            self._stepper.apply(distribution, entries, steps, learning_rate)

    def set_weights(self, weights: Sequence[Any]) -> None:
        super().set_weights(self._in_order(weights))

    def load_own_variables(self, store: Any) -> None:
        saved = self._in_order([store[str(i)] for i in range(len(store.keys()))])
        super().load_own_variables({str(i): value for i, value in enumerate(saved)})

    def _in_order(self, saved: Sequence[Any]) -> Sequence[Any]:
        if not self.built:
            return saved
        saved = self._with_idle_slots(saved)
        if "vhat" not in self._stepper.rule.slots or len(saved) != len(self.variables):
            return saved
        return in_keras_order(saved, list(map(tuple, self._shapes)))

    def _with_idle_slots(self, saved: Sequence[Any]) -> Sequence[Any]:
        """Stock has no slots for a variable that its gradient overwrites, as float8's scales."""
        count = len(self._stepper.rule.slots)
        idle = {
            id(slot)
            for i, variable in enumerate(self._trainable_variables)
            if getattr(variable, "overwrite_with_gradient", False)
            for slot in self._slots[i * count : (i + 1) * count]
        }
        if len(saved) != len(self.variables) - len(idle):
            return saved
        given = iter(saved)
        return [np.zeros(v.shape) if id(v) in idle else next(given) for v in self.variables]

    def _lookup_dependency(self, name: str, *cached: Any) -> Any:
        """What a `tf.train.Checkpoint` restores its entry `name` into."""
        is_variable = name == "_learning_rate" and hasattr(self._learning_rate, "assign")
        if is_variable and tf.executing_eagerly():
            # Keras's own is float32.
            on_restore(self, name, functools.partial(restored, self._learning_rate))
            return None
        # That list's order differs between releases, and all that is in it has a name as well.
        return None if name == "_variables" else super()._lookup_dependency(name, *cached)

    def get_config(self) -> dict[str, Any]:
        # As pairs, because their order matters and JSON tools sort keys.
        multipliers = [list(item) for item in self._stepper.lr_multiplier.items()]
        own: dict[str, Any] = {"sparse": self._stepper.sparse, "lr_multiplier": multipliers}
        if self.native:
            own.update(native=True)
        if self._undecayed:
            own.update(undecayed=list(self._undecayed))
        if multipliers or self._undecayed:
            own.update(paths=list(self._paths), shapes=list(map(list, self._shapes)))
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        if "inner_optimizer" in config:
            inner = cls.from_config(config["inner_optimizer"]["config"], custom_objects)
            scaling = {name: config[name] for name in ("initial_scale", "dynamic_growth_steps")}
            return LossScaleOptimizer(inner, **scaling)
        config = {**config, "lr_multiplier": dict(config.get("lr_multiplier") or ())}
        built_for = [config.pop(name, []) for name in ("paths", "shapes", "undecayed")]
        native = config.pop("native", False)
        optimizer = super().from_config(config, custom_objects)
        try:
            optimizer.native = native
        except Unavailable as error:
            # A saved model opens on any machine, for its state is the same either way.
            warnings.warn(f"loaded with native=False, because {error}", stacklevel=2)
        optimizer._paths, optimizer._shapes, optimizer._undecayed = built_for
        return optimizer


def _tf_variable(variable: Any) -> Any:
    return variable if isinstance(variable, tf.Variable) else variable.value
