"""What the four TensorFlow optimizer APIs share."""

from __future__ import annotations

import abc
import contextlib
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import variable_scope

from optconform.reference import SparseGradient

from ...errors import Failure, NotOffered
from ...trial import UNLISTED, Gradient, Weight, is_missing
from .. import base
from ..api import IS_GUEST
from ..calls import calling, one_line
from ..capabilities import Capability, Mode, Role
from . import graphs, modes
from .driver import SessionRun, TensorFlowRun
from .modes import Session, to_float64, to_native, v1

Pairs = Sequence[Any]


class TensorFlowAdapter(base.Adapter):
    # Since Keras 2.11 an optimizer must meet all its variables first, and returns no op to run.
    builds_first = False
    devices = modes

    def create_variables(self) -> None:
        setup, weights = self.setup, self.trial.weights
        modes.prepare()
        if not IS_GUEST.get():
            self._forget_names()
        devices = [modes.GPU] if setup.as_for_gpu else modes.device_names(setup.device, setup.place)
        self._strategy = modes.strategy() if Capability.MIRRORED in setup.through else None
        self._devices = [devices[i % len(devices)] for i in range(len(weights))]
        self._use_resource = Capability.REF_VARIABLES not in setup.mode.needs
        executor = modes.EXECUTORS[setup.mode.name](not (setup.device or setup.place), setup.place)
        self.executor: Any = self.scopes.enter_context(contextlib.closing(executor))
        self.variables = list(map(self._placed_variable, weights, self._devices))

    def _forget_names(self) -> None:
        """Number the slots from 0 again, since each new name costs TensorFlow a new kernel."""
        variable_scope.get_variable_scope_store().variable_scopes_count.clear()

    def _placed_variable(self, weight: Weight, device: str | None) -> Any:
        is_placed = self.setup.device or self.setup.as_for_gpu
        with self._scope(), tf.device(device) if is_placed else contextlib.nullcontext():
            return self._variable(weight)

    def renew(self) -> None:
        self._updates: dict[object, Callable[..., Any]] = {}
        native = base.tabulate_schedules(self.trial, _look_up)
        with self.executor.initializing(), self._scope():
            native["learning_rate"] = self._rate(native.get("learning_rate"))
            native["global_step"] = self._shared_step
            self.optimizer = self.setup.optimizer or self._remade(self.build(**native))
            is_wrapped = Capability.LOSS_SCALE in self.setup.through
            with calling("wrapping it for loss scaling"):
                self._outer = self._with_loss_scale() if is_wrapped else self.optimizer
            if self.builds_first:
                with calling("`build`"):
                    self._outer.build(self.variables)

    def _shared_step(self) -> Any:
        """Return the global step, in an API whose constructors may ask for it."""

    def _remade(self, optimizer: Any) -> Any:
        return optimizer

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        with self.executor.scope(), (self._strategy or self.executor).scope():
            yield

    def _variable(self, weight: Weight) -> Any:
        start = to_native(weight.start, tf.as_dtype(weight.dtype))
        is_unknown = Capability.UNKNOWN_SHAPES in self.setup.through
        return v1.Variable(
            v1.placeholder_with_default(start, None) if is_unknown else start,
            name=weight.name,
            use_resource=self._use_resource,
            validate_shape=not is_unknown,
        )

    def _rate(self, schedule: Any) -> Any:
        rate, form = base.first_learning_rate(self.trial), self.setup.rate
        if form is Capability.RATE_AS_SCHEDULE:
            return self._schedule(schedule)
        if form in (Capability.RATE_AS_VARIABLE, Capability.RATE_AS_CALLABLE):
            self._rate_variable = v1.Variable(rate, trainable=False, use_resource=True)
            return (
                self._rate_variable
                if form is Capability.RATE_AS_VARIABLE
                else lambda: self._rate_variable + 0
            )
        return tf.constant(rate) if form is Capability.RATE_AS_TENSOR else rate

    @abc.abstractmethod
    def _schedule(self, schedule: Any) -> Any: ...

    @abc.abstractmethod
    def _with_loss_scale(self) -> Any: ...

    def _apply(self, pairs: Pairs) -> Any:
        return self._outer.apply_gradients(pairs)

    def _tensor_variable(self, variable: Any) -> Any:
        """Return the `tf.Variable` behind a variable of this API."""
        return variable

    def _listed(self) -> list[Any]:
        with self.executor.scope(), calling("`variables`"):
            listed = self.optimizer.variables
            listed = listed() if callable(listed) else listed
        return list(map(self._tensor_variable, listed))

    def _read(self, variables: Sequence[Any]) -> list[np.ndarray]:
        return [
            to_float64(x) for x in self.executor.read(list(map(self._tensor_variable, variables)))
        ]

    def _assign(self, variables: Sequence[Any], values: Sequence[Any]) -> None:
        variables = list(map(self._tensor_variable, variables))
        arrays = [to_native(x, v.dtype.base_dtype) for v, x in zip(variables, values)]
        self.executor.assign(variables, arrays)

    def write(self, values: Sequence[np.ndarray]) -> None:
        self._assign(self.variables, values)

    def read(self) -> list[np.ndarray]:
        if self._strategy:
            for variable in map(self._tensor_variable, self.variables):
                copies = self._strategy.experimental_local_results(variable)
                if len({copy.numpy().tobytes() for copy in copies}) > 1:
                    raise Failure("the replicas hold different weights after a step")
        return self._read(self.variables)

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        arrays = []
        for gradient, dtype in zip(gradients, (tf.as_dtype(x.dtype) for x in self.trial.weights)):
            if isinstance(gradient, SparseGradient):
                indices = gradient.indices.astype(self.setup.index)
                arrays += [to_native(gradient.values, dtype), indices]
            elif not is_missing(gradient):
                arrays.append(to_native(gradient, dtype))
        with calling(
            "`minimize`" if Capability.MINIMIZE in self.setup.through else "`apply_gradients`"
        ):
            self._compiled(gradients, update_op)(*arrays)

    def _compiled(self, gradients: Sequence[Gradient], update_op: int = 0) -> Callable[..., Any]:
        kinds = tuple(g if is_missing(g) else isinstance(g, SparseGradient) for g in gradients)
        if (kinds, update_op) not in self._updates:
            specs = []
            for is_sparse, weight in zip(kinds, self.trial.weights):
                if is_sparse is True:
                    specs.append(tf.TensorSpec((None, *weight.shape[1:]), weight.dtype))
                    specs.append(tf.TensorSpec([None], self.setup.index))
                elif is_sparse is False:
                    specs.append(tf.TensorSpec(weight.shape, weight.dtype))
            self._updates[kinds, update_op] = self._compile(
                lambda *tensors: self._update(self._pairs(kinds, tensors)), specs
            )
        return self._updates[kinds, update_op]

    def _compile(self, update: Callable[..., Any], specs: Sequence[Any]) -> Any:
        if self.builds_first and isinstance(self.executor, Session):
            update = tf.function(modes.as_statement(update))
        return self.executor.compile(update, specs)

    @tf.autograph.experimental.do_not_convert()  # type: ignore[untyped-decorator]
    def _pairs(self, kinds: Sequence[Any], tensors: Sequence[Any]) -> Pairs:
        remaining, pairs = iter(tensors), []
        for is_sparse, variable, weight in zip(kinds, self.variables, self.trial.weights):
            gradient = None if is_missing(is_sparse) else next(remaining)
            if is_sparse is True:
                shape = tf.constant(weight.shape, self.setup.index)
                gradient = tf.IndexedSlices(gradient, next(remaining), shape)
            elif is_sparse is False and Capability.GRAPH_ORDER in self.setup.through:
                # As in a real model, the gradient is computed from the weight.
                gradient = gradient + 0 * variable
            elif is_sparse is False and Capability.MUTABLE_GRADIENTS in self.setup.through:
                # Tensors are immutable, but users who accumulate gradients pass variables.
                gradient = tf.Variable(gradient, trainable=False)
            if is_sparse is not UNLISTED:
                pairs.append((gradient, variable))
        if Capability.MUTABLE_GRADIENTS in self.setup.through:
            self._kept = [gradient for gradient, _ in pairs]
        return pairs

    def _update(self, pairs: Pairs) -> Any:
        if self._strategy:
            return modes.apply_in_shares(self._apply, pairs)
        if Capability.MINIMIZE in self.setup.through:
            return self._minimize(lambda: _loss_with_gradients(pairs), [v for _, v in pairs])
        if self.setup.device is Capability.GPU:
            # As in users' code, so that each op must have a kernel there.
            with tf.device(self._devices[0]):
                return self._apply(pairs)
        return self._apply(pairs)

    def _minimize(self, loss: Callable[[], Any], variables: list[Any]) -> Any:
        return self._outer.minimize(loss, var_list=variables)

    def call(self, method: Callable[[], Any]) -> Any:
        with self.executor.running(), self._scope():
            if not isinstance(self.executor, Session):
                return method()
            # As in a step, the newer APIs leave their ops to a function, and the older return them.
            result = _traced(method) if self.builds_first else [method()]
            self.executor.initialize()
            parts = tf.nest.flatten(result)
            ops = {
                i: x for i, x in enumerate(parts) if tf.is_tensor(x) or isinstance(x, tf.Operation)
            }
            values = self.executor.session.run(ops)
            return tf.nest.pack_sequence_as(
                result, [values.get(i, x) for i, x in enumerate(parts)]
            )[-1]

    def last_gradients(self) -> list[np.ndarray]:
        return self._read(self._kept)

    def set_rate(self, rate: float) -> None:
        self._assign([self._rate_variable], [rate])

    def _state(self) -> list[Any]:
        listed = self._listed()
        known = set(map(id, listed))
        # Only what runs eagerly is sure to belong to this graph.
        attributes = [] if isinstance(self.executor, Session) else vars(self.optimizer).values()
        held = [self._tensor_variable(value) for value in attributes]
        counters = [v for v in held if isinstance(v, tf.Variable) and not _shape(v)]
        return listed + [variable for variable in counters if id(variable) not in known]

    def typed_state(self) -> list[tuple[np.ndarray, str]]:
        state = self._state()
        return [
            (x, base.dtype_name(v.dtype.base_dtype.name, x.size))
            for x, v in zip(self._read(state), state)
        ]

    def named_state(self, variable: int) -> dict[str, np.ndarray]:
        names = (getattr(x, "name", "").partition(":")[0] for x in self._state())
        return dict(zip(names, self.state()))

    def set_state(self, position: int, value: np.ndarray) -> None:
        self._assign([self._state()[position]], [value])

    def slots(self, reader: base.SlotReader | None) -> list[tuple[str, int, bool]]:
        if reader is None and not hasattr(self.optimizer, "get_slot_names"):
            return []
        listed = {id(variable) for variable in self._listed()}
        with self.executor.scope(), calling("reading its slots"):
            named = [(reader or _slots_by_name)(self.optimizer, x).items() for x in self.variables]
        slots = ((n, self._tensor_variable(x)) for own in named for n, x in own if x is not None)
        return [(name, id(slot), id(slot) in listed) for name, slot in slots]

    def _checkpoint(self) -> Any:
        variables = {f"weight_{i}": self._tensor_variable(v) for i, v in enumerate(self.variables)}
        return tf.train.Checkpoint(optimizer=self.optimizer, **variables)

    def save(self, folder: Path) -> None:
        with self.executor.running():
            checkpoint = self._checkpoint()
            with calling("saving a checkpoint"):
                checkpoint.write(str(folder / "checkpoint"))

    def _create_state(self, gradients: Sequence[Gradient]) -> None:
        """Make the slots before a restore, in the older APIs, which make them in a step.

        A graph needs only its update op for that. Otherwise users leave it to the next step, but a
        second save or an assignment before that step would miss the state that is yet to come.
        """
        if self.builds_first or all(map(is_missing, gradients)):
            return
        if isinstance(self.executor, Session):
            with calling("`apply_gradients`"):
                self._compiled(gradients)
        elif not self.setup.steps_after_load:
            self.step(gradients)

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        self._create_state(gradients)
        with self.executor.running():
            # State that does not exist yet is restored as it appears, while this object lives.
            self._restoring = self._checkpoint()
            with calling("restoring a checkpoint"):
                status = self._restoring.restore(str(folder / "checkpoint"))
                status.expect_partial().run_restore_ops()

    def misplaced(self) -> list[str]:
        wanted = {w.shape: device for w, device in zip(self.trial.weights, self._devices)}
        variables = [*map(self._tensor_variable, self.variables), *self._listed()]
        ran_on = {
            node.name: node.device for graph in self.executor.partitions for node in graph.node
        }
        complaints = []
        for variable in variables:
            device = wanted.get(_shape(variable))
            actual = ran_on.get(variable.name.split(":")[0], variable.device)
            if device and not actual.endswith(device):
                complaints.append(f"{variable.name} is on {actual or 'no device'}, not {device}")
        return complaints

    def unordered_reads(self) -> list[str]:
        return graphs.unordered_reads(self.executor.updates[-1])

    def ops_without_gpu_kernel(self) -> list[str]:
        return graphs.ops_without_gpu_kernel(self.executor.updates[-1])

    @classmethod
    def driver_for(cls, mode: Mode) -> type:
        # An optimizer that builds first runs in a session only as a function.
        return SessionRun if Role.DEFERRED in mode.roles and not cls.builds_first else TensorFlowRun


def _traced(method: Callable[[], Any]) -> list[Any]:
    """Return the op that runs a method, and what the method returns unless that holds tensors."""
    results = []
    try:
        op = tf.function(modes.as_statement(lambda: results.append(method())))()
    except Exception as error:
        # The eager cases show whether the method works at all.
        raise NotOffered(f"this call in a session ({one_line(error)})") from error
    return [op, None if any(map(tf.is_tensor, tf.nest.flatten(results))) else results[-1]]


def _shape(variable: Any) -> tuple[int, ...]:
    return tuple(map(int, variable.shape))


def _look_up(table: np.ndarray, step: Any) -> Any:
    index = tf.clip_by_value(tf.cast(step, tf.int32), 0, len(table) - 1)
    return tf.gather(table.astype(np.float32), index)


def _slots_by_name(optimizer: Any, variable: Any) -> dict[str, Any]:
    return {name: optimizer.get_slot(variable, name) for name in optimizer.get_slot_names()}


def _loss_with_gradients(pairs: Pairs) -> Any:
    return tf.add_n(
        [
            tf.reduce_sum(tf.gather(variable, gradient.indices) * gradient.values)
            if isinstance(gradient, tf.IndexedSlices)
            else tf.reduce_sum(variable * gradient)
            for gradient, variable in pairs
        ]
    )
