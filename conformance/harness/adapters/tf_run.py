"""What the four TensorFlow optimizer APIs share."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from optconform.conformance.harness.adapters import (
    base,
    tf_graphs,
    tf_modes,
    tf_replicas,
    tf_script,
)
from optconform.conformance.harness.adapters.tf_modes import Session, to_float64, to_native, v1
from optconform.conformance.harness.outcomes import Violation
from optconform.conformance.harness.trial import UNLISTED, Gradient, Trial, Weight, is_missing
from optconform.reference import SparseGradient

Pairs = Sequence[Any]


class TensorFlowRun(base.Run):
    # Since Keras 2.11 an optimizer must meet all its variables first, and returns no op to run.
    builds_first = False

    def __init__(self, build: base.Build, trial: Trial, setup: base.Setup) -> None:
        tf_modes.prepare()
        self._build, self.trial, self.setup = build, trial, setup
        devices = tf_modes.device_names(setup.device)
        self._strategy = tf_replicas.strategy() if setup.through == "mirrored" else None
        self._devices = [devices[i % len(devices)] for i in range(len(trial.weights))]
        self._dtypes = [tf.as_dtype(weight.dtype) for weight in trial.weights]
        self._kept: list[Any] = []
        self.mode = tf_modes.MODES[setup.mode](soft_placement=setup.device is None)
        try:
            with self._scope():
                self._create_variables()
            self.renew()
        except BaseException:
            self.close()
            raise

    def _create_variables(self) -> None:
        self.variables = []
        for weight, device in zip(self.trial.weights, self._devices):
            with tf.device(device) if device else contextlib.nullcontext():
                self.variables.append(self._variable(weight))

    def renew(self) -> None:
        self._updates: dict[object, Callable[..., Any]] = {}
        with self._scope():
            self._create_optimizer()
        if isinstance(self.mode, Session):
            self.mode.initialize()

    def _create_optimizer(self) -> None:
        native = base.tabulate_schedules(self.trial, _look_up)
        native["learning_rate"] = self._rate(native.get("learning_rate"))
        self.optimizer = self._build(**native)
        if self.setup.remake:
            self.optimizer = self.setup.remake(self.optimizer)
        wrap = self.setup.through == "loss_scale"
        self._outer = self._with_loss_scale() if wrap else self.optimizer
        if self.builds_first:
            self._outer.build(self.variables)

    @contextlib.contextmanager
    def _scope(self) -> Iterator[None]:
        with self.mode.scope(), self._strategy.scope() if self._strategy else self.mode.scope():
            yield

    def _variable(self, weight: Weight) -> Any:
        is_resource = self.setup.mode != "ref"
        start = to_native(weight.start, tf.as_dtype(weight.dtype))
        variable = v1.Variable(start, name=weight.name, use_resource=is_resource)
        if not self._strategy and hasattr(variable, "handle") != is_resource:
            raise AssertionError(f"asked for mode {self.setup.mode}, got {type(variable)}")
        return variable

    def _rate(self, schedule: Any) -> Any:
        rate, form = base.first_rate(self.trial), self.setup.rate
        if form == "schedule":
            return self._schedule(schedule)
        if form in ("variable", "callable"):
            self._rate_variable = v1.Variable(rate, trainable=False, use_resource=True)
            return self._rate_variable if form == "variable" else lambda: self._rate_variable + 0
        return tf.constant(rate) if form == "tensor" else rate

    def _schedule(self, schedule: Any) -> Any:
        raise NotImplementedError

    def _with_loss_scale(self) -> Any:
        raise NotImplementedError

    def _apply(self, pairs: Pairs) -> Any:
        return self._outer.apply_gradients(pairs)

    def _minimize(self, loss: Callable[[], Any], variables: Sequence[Any]) -> Any:
        return self._outer.minimize(loss, var_list=variables)

    def _tensor_variable(self, variable: Any) -> Any:
        """The `tf.Variable` behind a variable of this API."""
        return variable

    def _listed(self) -> list[Any]:
        with self.mode.scope():
            listed = self.optimizer.variables
            return [self._tensor_variable(v) for v in (listed() if callable(listed) else listed)]

    def _read(self, variables: Sequence[Any]) -> list[np.ndarray]:
        return [to_float64(x) for x in self.mode.read(list(map(self._tensor_variable, variables)))]

    def _assign(self, variables: Sequence[Any], values: Sequence[Any]) -> None:
        variables = list(map(self._tensor_variable, variables))
        arrays = [to_native(x, v.dtype.base_dtype) for v, x in zip(variables, values)]
        self.mode.assign(variables, arrays)

    def write(self, values: Sequence[np.ndarray]) -> None:
        self._assign(self.variables, values)

    def read(self) -> list[np.ndarray]:
        if self._strategy:
            for variable in map(self._tensor_variable, self.variables):
                copies = self._strategy.experimental_local_results(variable)
                if len({copy.numpy().tobytes() for copy in copies}) > 1:
                    raise Violation("the replicas hold different weights after a step")
        return self._read(self.variables)

    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        arrays = []
        for gradient, dtype in zip(gradients, self._dtypes):
            if isinstance(gradient, SparseGradient):
                indices = gradient.indices.astype(self.setup.index)
                arrays += [to_native(gradient.values, dtype), indices]
            elif not is_missing(gradient):
                arrays.append(to_native(gradient, dtype))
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

    def _compile(self, update: Callable[..., Any], specs: Sequence[Any]) -> Callable[..., Any]:
        if self.builds_first and isinstance(self.mode, Session):
            update = tf.function(tf_modes.as_statement(update))
        return self.mode.compile(update, specs)

    @tf.autograph.experimental.do_not_convert()  # type: ignore[untyped-decorator]
    def _pairs(self, kinds: Sequence[Any], tensors: Sequence[Any]) -> Pairs:
        remaining, pairs = iter(tensors), []
        for is_sparse, variable in zip(kinds, self.variables):
            gradient = None if is_missing(is_sparse) else next(remaining)
            if is_sparse is True:
                shape = tf.constant(_shape(variable), self.setup.index)
                gradient = tf.IndexedSlices(gradient, next(remaining), shape)
            elif is_sparse is False and self.setup.through == "kept_gradients":
                # Tensors are immutable, but users who accumulate gradients pass variables.
                gradient = tf.Variable(gradient, trainable=False)
            if is_sparse is not UNLISTED:
                pairs.append((gradient, variable))
        if self.setup.through == "kept_gradients":
            self._kept = [gradient for gradient, _ in pairs]
        return pairs

    def _update(self, pairs: Pairs) -> Any:
        if self._strategy:
            return tf_replicas.apply_in_shares(self._apply, pairs)
        if self.setup.through == "minimize":
            return self._minimize(lambda: _loss_with_gradients(pairs), [v for _, v in pairs])
        return self._apply(pairs)

    def last_gradients(self) -> list[np.ndarray]:
        return self._read([g.values if isinstance(g, tf.IndexedSlices) else g for g in self._kept])

    def set_rate(self, rate: float) -> None:
        self._assign([self._rate_variable], [rate])

    def state(self) -> list[np.ndarray]:
        return self._read(self._listed())

    def set_state(self, position: int, value: np.ndarray) -> None:
        self._assign([self._listed()[position]], [value])

    def slots(self, reader: base.SlotReader | None) -> list[list[base.Slot]] | None:
        if reader is None and not hasattr(self.optimizer, "get_slot_names"):
            return None
        listed = {id(variable) for variable in self._listed()}
        found = []
        for variable in self.variables:
            with self.mode.scope():
                named = (reader or _slots_by_name)(self.optimizer, variable)
            slots = {name: self._tensor_variable(s) for name, s in named.items() if s is not None}
            found.append(
                [base.Slot(name, id(s), _shape(s), id(s) in listed) for name, s in slots.items()]
            )
        return found

    def _checkpoint(self) -> Any:
        variables = {f"weight_{i}": self._tensor_variable(v) for i, v in enumerate(self.variables)}
        return tf.train.Checkpoint(optimizer=self.optimizer, **variables)

    def save(self, folder: Path) -> None:
        self._checkpoint().save(str(folder / "checkpoint"))

    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        # Slots that do not exist yet are restored as they appear, while this object lives.
        self._restoring = self._checkpoint()
        self._restoring.restore(tf.train.latest_checkpoint(str(folder))).expect_partial()

    def misplaced(self) -> list[str]:
        wanted = {w.shape: device for w, device in zip(self.trial.weights, self._devices)}
        variables = [*map(self._tensor_variable, self.variables), *self._listed()]
        ran_on = tf_graphs.devices_run_on(self.mode) if isinstance(self.mode, Session) else {}
        complaints = []
        for variable in variables:
            device = wanted.get(_shape(variable))
            actual = ran_on.get(variable.name.split(":")[0], variable.device)
            if device and not actual.endswith(device):
                complaints.append(f"{variable.name} is on {actual or 'no device'}, not {device}")
        return complaints

    def unordered_reads(self) -> list[str]:
        assert isinstance(self.mode, Session)
        return tf_graphs.unordered_reads(self.mode.updates[-1])

    def ops_without_gpu_kernel(self) -> list[str]:
        assert isinstance(self.mode, Session)
        return tf_graphs.ops_without_gpu_kernel(self.mode.updates[-1])

    @classmethod
    def script(cls, optimizer: str, trial: Trial, setup: base.Setup) -> str:
        return tf_script.step_function(optimizer, setup, cls.builds_first)

    def close(self) -> None:
        self.mode.close()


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
