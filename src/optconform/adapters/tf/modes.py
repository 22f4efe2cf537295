"""The ways TensorFlow executes an update. An executor owns the graph and the session."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from typing import Any, Callable, ContextManager, Iterator, Sequence, cast

import numpy as np
import tensorflow as tf

from ...errors import NO_HARDWARE, NotOffered
from ..api import IS_GUEST
from ..base import parts_of_device
from ..calls import calling
from ..capabilities import Capability
from . import CLUSTERED, EAGER, FUNCTION, REF, SESSION, TENSORFLOW, XLA

v1 = tf.compat.v1
GPU = "/device:GPU:0"
# For the suite's own reads and writes. An optimizer's ops keep their threads, in which races show.
_IN_THIS_THREAD = v1.RunOptions(inter_op_thread_pool=-1)


def prepare() -> None:
    if not IS_GUEST.get():
        _configure()


@functools.lru_cache(maxsize=None)
def _configure() -> None:
    """Ask for two logical CPUs, which works only before TensorFlow runs its first op."""
    if not tf.executing_eagerly():
        v1.enable_eager_execution()
    config = tf.config.experimental
    with contextlib.suppress(RuntimeError):
        two = [config.VirtualDeviceConfiguration()] * 2
        config.set_virtual_device_configuration(config.list_physical_devices("CPU")[0], two)


def cannot(why: str) -> NotOffered:
    return NotOffered(why, f"{TENSORFLOW.name} cannot")


def named(name: str) -> str:
    prepare()
    kind, index = parts_of_device(name)
    wanted = f"/device:{kind.upper()}:{index}"
    if not any(x.name.endswith(wanted) for x in tf.config.experimental.list_logical_devices()):
        raise NotOffered(f"TensorFlow sees no device {name}", NO_HARDWARE)
    return wanted


def synchronize(device: str) -> None:
    """Do nothing, since TensorFlow ends the process after an error of the card."""


def description(device: str) -> str:
    return device.rpartition("device:")[2]


def accelerator() -> str | None:
    return "gpu" if tf.config.experimental.list_physical_devices("GPU") else None


def device_names(device: Capability | None, place: str | None = None) -> list[str | None]:
    """Return the devices on which to put the variables, in turn."""
    if place:
        return [named(place)]
    if device is None:
        # Left to itself, TensorFlow would take a GPU, and verdicts would depend on the machine.
        return [accelerator() and "/device:CPU:0"]
    if device is Capability.GPU:
        if not tf.config.experimental.list_logical_devices("GPU"):
            raise NotOffered("TensorFlow sees no GPU", NO_HARDWARE)
        return [GPU]
    if len(tf.config.experimental.list_logical_devices("CPU")) < 2:
        raise cannot("add a second CPU device once it has started; `optconform check` adds one")
    return ["/device:CPU:1", "/device:CPU:0"]


def to_native(values: np.ndarray, dtype: Any) -> np.ndarray:
    # Old versions convert bfloat16 only to and from float32.
    values = np.asarray(values, np.float32 if dtype == tf.bfloat16 else None)
    return values.astype(dtype.as_numpy_dtype)


def to_float64(values: Any) -> np.ndarray:
    array = np.asarray(values)
    return np.array(array.astype(np.float32) if array.dtype.itemsize == 2 else array, float)


class Eager:
    """Runs an update op by op."""

    # A `Session` has work to do in these scopes, and notes the graphs that it has run.
    initializing = running = contextlib.nullcontext
    partitions = ()

    def __init__(self, soft_placement: bool, place: str | None = None) -> None:
        self._device = device_names(None, place)[0] if soft_placement or place else None
        self._soft_placement = tf.config.get_soft_device_placement()
        if not soft_placement:
            tf.config.set_soft_device_placement(False)

    def scope(self) -> ContextManager[Any]:
        return cast(
            ContextManager[Any],
            tf.device(self._device) if self._device else contextlib.nullcontext(),
        )

    def compile(self, update: Callable[..., Any], specs: Sequence[Any]) -> Callable[..., Any]:
        """Make `update`, a function of tensors, callable on arrays."""

        def run(*arrays: np.ndarray) -> Any:
            with self.scope():
                return update(*map(tf.constant, arrays))

        return run

    def read(self, variables: Sequence[Any]) -> list[Any]:
        return [variable.numpy() for variable in variables]

    def assign(self, variables: Sequence[Any], arrays: Sequence[np.ndarray]) -> None:
        for variable, array in zip(variables, arrays):
            variable.assign(array, read_value=False)

    def close(self) -> None:
        if tf.config.get_soft_device_placement() != self._soft_placement:
            tf.config.set_soft_device_placement(self._soft_placement)


class Function(Eager):
    """Runs an update as a `tf.function`."""

    _switches: tuple[str, ...] = ()

    def compile(self, update: Callable[..., Any], specs: Sequence[Any]) -> Callable[..., Any]:
        function = tf.function(as_statement(update), specs, **dict.fromkeys(self._switches, True))
        return super().compile(function, specs)


class Xla(Function):
    """Runs an update as a `tf.function` that XLA compiles."""

    # Older versions call the switch `experimental_compile`.
    _switches = tuple(x for x in inspect.signature(tf.function).parameters if "_compile" in x)[:1]


class Session:
    """Runs an update in a graph and a session of its own."""

    def __init__(self, soft_placement: bool, place: str | None = None) -> None:
        self.graph, self._device = tf.Graph(), place and named(place)
        devices = {"CPU": 2, "GPU": 0} if soft_placement else {"CPU": 2}
        config = v1.ConfigProto(allow_soft_placement=soft_placement, device_count=devices)
        config.gpu_options.allow_growth = True
        self.session = v1.Session(graph=self.graph, config=config)
        self.updates: list[Any] = []
        self.partitions: list[Any] = []
        self._options = None if soft_placement else v1.RunOptions(output_partition_graphs=True)
        self._initialized: set[str] = set()
        self._assignments: dict[int, tuple[Any, Any]] = {}

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        placed = self.graph.device(self._device) if self._device else contextlib.nullcontext()
        with self.graph.as_default(), placed:
            yield

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Serve calls that run their own ops, as those of `tf.train.Checkpoint` do."""
        with self.graph.as_default(), self.session.as_default():
            yield

    def compile(self, update: Callable[..., Any], specs: Sequence[Any]) -> Callable[..., Any]:
        try:
            with self.scope():
                placeholders = [v1.placeholder(spec.dtype, spec.shape) for spec in specs]
                op = update(*placeholders)
        finally:
            # An update that raised may have made slots, which are read to see what it changed.
            self.initialize()
        self.updates.append(op)

        def run(*arrays: np.ndarray) -> None:
            metadata = v1.RunMetadata() if self._options else None
            self.session.run(op, dict(zip(placeholders, arrays)), self._options, metadata)
            self.partitions = list(metadata.partition_graphs) if metadata else []

        return run

    @contextlib.contextmanager
    def initializing(self) -> Iterator[None]:
        """Initialise what the block creates, and run its assignments.

        Keras's `build` is written for eager code, and may start a slot by assigning to it.
        """
        earlier = len(self.graph.get_operations())
        yield
        with self.scope():
            initializers = {x.initializer for x in v1.global_variables() + v1.local_variables()}
        with calling("initializing its variables"):
            self.initialize()
            for op in self.graph.get_operations()[earlier:]:
                if re.fullmatch(r"Assign\w*VariableOp", op.type) and op not in initializers:
                    self.session.run(op)

    def initialize(self) -> None:
        """Initialise the variables that are new since the last call."""
        with self.scope():
            variables = v1.global_variables() + v1.local_variables()
        new = [variable for variable in variables if variable.name not in self._initialized]
        try:
            if new:
                self.session.run([variable.initializer for variable in new])
        except tf.errors.FailedPreconditionError:
            # One starts from the value of an earlier one, and ran first. In turn is slower.
            for variable in new:
                self.session.run(variable.initializer)
        self._initialized.update(variable.name for variable in new)

    def read(self, variables: Sequence[Any]) -> list[Any]:
        return list(self.session.run(list(variables), options=_IN_THIS_THREAD))

    def assign(self, variables: Sequence[Any], arrays: Sequence[np.ndarray]) -> None:
        with self.scope():
            for variable in variables:
                if id(variable) not in self._assignments:
                    value = v1.placeholder(variable.dtype.base_dtype, variable.shape)
                    self._assignments[id(variable)] = value, variable.assign(value).op
        values, ops = zip(*(self._assignments[id(variable)] for variable in variables))
        self.session.run(ops, dict(zip(values, arrays)), _IN_THIS_THREAD)

    def close(self) -> None:
        self.session.close()


class Clustered(Session):
    """Runs an update in a session, in which XLA takes over the ops that it can."""

    def compile(self, update: Callable[..., Any], specs: Sequence[Any]) -> Callable[..., Any]:
        def marked(*tensors: Any) -> Any:
            with tf.xla.experimental.jit_scope():
                return update(*tensors)

        return super().compile(marked, specs)


def as_statement(update: Callable[..., Any]) -> Callable[..., Any]:
    """Drop an update's result, which is often nothing that a `tf.function` may return."""

    def statement(*tensors: Any) -> Any:
        update(*tensors)
        return tf.constant(0)

    return statement


EXECUTORS: dict[str, type[Eager] | type[Session]] = {
    EAGER.name: Eager,
    FUNCTION.name: Function,
    XLA.name: Xla,
    SESSION.name: Session,
    REF.name: Session,
    CLUSTERED.name: Clustered,
}


@functools.lru_cache(maxsize=None)
def strategy() -> Any:
    # The collective ops of two strategies in one process collide, and one may be the caller's.
    sums = tf.distribute.ReductionToOneDevice()
    return tf.distribute.MirroredStrategy(device_names(Capability.SECOND_CPU)[::-1], sums)


def apply_in_shares(apply: Callable[[Any], Any], pairs: Sequence[Any]) -> None:
    """Split each gradient between two replicas, so that only their sum is right, and apply them."""

    def on_replica() -> None:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        apply([(_share(gradient, replica), variable) for gradient, variable in pairs])

    (getattr(strategy(), "run", None) or strategy().experimental_run_v2)(on_replica)


def _share(gradient: Any, replica: Any) -> Any:
    """Return a replica's share, which is every other row or element. Shares add up exactly."""
    if isinstance(gradient, tf.IndexedSlices):
        values, indices = gradient.values[replica::2], gradient.indices[replica::2]
        return tf.IndexedSlices(values, indices, gradient.dense_shape)
    is_mine = tf.equal(tf.range(tf.size(gradient)) % 2, replica)
    return gradient * tf.reshape(tf.cast(is_mine, gradient.dtype), gradient.shape)
