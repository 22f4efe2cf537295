"""What an adapter does for the checks, which see only NumPy."""

from __future__ import annotations

import abc
import contextlib
import enum
import itertools
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import (
    AbstractSet,
    Any,
    Callable,
    Iterator,
    Mapping,
    Optional,
    Sequence,
    Tuple,
)

import numpy as np

from ..events import Group
from ..trial import Gradient, Trial
from .capabilities import Capability, Layout, Mode, Requirement

# Makes the optimizer. Keyword arguments replace hyperparameters by native objects.
# Where the API wants them in the constructor, the one positional argument is the parameters.
Build = Callable[..., Any]
SlotReader = Callable[[Any, Any], Mapping[str, Any]]
# Stands for the dtype of state that is quantized to 8 bits or fewer.
QUANTIZED = "quantized"


@dataclass(frozen=True)
class Setup:
    """How a trial is run."""

    mode: Mode
    index: str = "int32"
    # The form in which the learning rate is given, if not as a number.
    rate: Capability | None = None
    # Strictly on a GPU, on the DEVICE that `place` names, or on a SECOND_CPU for every other one.
    device: Capability | None = None
    # The device as its user named it. `Training` fills in that of `--device`.
    place: str | None = None
    sharding: Sharding | None = None
    # The variables ask for a GPU, and run on the CPU in its place.
    as_for_gpu: bool = False
    # All that the optimizer or its gradients go through, such as COMPILE and LOSS_SCALE.
    through: AbstractSet[Capability] = frozenset()
    # What to change in the config, on the way through LEGACY.
    legacy_arguments: Mapping[str, Any] = field(default_factory=dict)
    # More arguments for the constructor.
    arguments: Mapping[str, Any] = field(default_factory=dict)
    layout: Layout | None = None
    # The variables that the constructor is given, where it takes any and not all as one group.
    groups: Sequence[Group] = ()
    # An optimizer whose config is to make this one, on the way through CONFIG.
    model: Any = None
    # An optimizer that is in use already, to drive in place of a new one.
    optimizer: Any = None
    requirement: Requirement | None = None
    # A load's cast of single numbers to the weights' dtype is undone.
    keeps_scalars: bool = False
    # It is built to load a checkpoint, and a step on all its weights comes next.
    steps_after_load: bool = False


class Adapter(abc.ABC):
    """Drives one optimizer with its variables, and makes each call into it within `calling`.

    A subclass also has those of the optional members that its API's capabilities call for. The
    ones that change the optimizer are reached through `Training.do`, so that a script can repeat
    them: `set_rate(rate)`, `change(group, name, value)`, `add_group(group)`, `train(is_on)`,
    `duplicate(pickled)`, `overflow()`, `finalize()`, `replace_state(state)` and
    `overwrite_gradients()`.
    """

    optimizer: Any
    # The weights as the framework's own objects, and in optax the state.
    variables: Sequence[Any]
    opt_state: Any
    # The class in the folder's `driver.py` that a script quotes, to do the same without optconform.
    driver: Any
    # The module that knows the framework's devices, if any: `named`, `description`,
    # `accelerator` and `synchronize`.
    devices: Any = None
    # The `with` item that makes a script use a device, with a place for what `named` returns.
    device_scope = ""

    # Whether the optimizer has a mode for training, and another for evaluating.
    evaluates = False
    # What the last step returned, if that was not its closure's loss.
    wrong_loss: str | None = None
    # What is not on the device that it should be on.
    misplaced: Callable[[], list[str]]
    # The values that the last step's gradients hold now.
    last_gradients: Callable[[], list[np.ndarray]]
    # Each group's entries but the weights, as text.
    group_settings: Callable[[], list[dict[str, str]]]
    # Why the framework's safe loader refuses the checkpoint in a folder, if it does.
    unsafe_to_load: Callable[[Path], str | None]
    # Takes over another optimizer's state, with no file in between.
    load_from: Callable[[Adapter], None]
    iterations: Callable[[], int]
    # The listed state that belongs to another graph.
    foreign_state: Callable[[], list[str]]
    # The variables that an update reads and writes in no fixed order.
    unordered_reads: Callable[[], list[str]]
    ops_without_gpu_kernel: Callable[[], list[str]]

    def __init__(self, build: Build, trial: Trial, setup: Setup) -> None:
        self.build, self.trial, self.setup = build, trial, setup
        # What is undone when the adapter is closed, or if it cannot start.
        with contextlib.ExitStack() as self.scopes:
            self.create_variables()
            self.renew()
            self.scopes = self.scopes.pop_all()

    def close(self) -> None:
        self.scopes.close()

    def call(self, method: Callable[[], Any]) -> Any:
        """Call one of the optimizer's own methods, for a user's check."""
        return method()

    def evaluation_weights(self) -> list[np.ndarray]:
        """Return the weights that a user would evaluate with. No step may follow."""
        return self.read()

    @abc.abstractmethod
    def create_variables(self) -> None: ...

    @abc.abstractmethod
    def renew(self) -> None:
        """Build the optimizer anew, for the same variables."""

    @abc.abstractmethod
    def write(self, values: Sequence[np.ndarray]) -> None: ...

    @abc.abstractmethod
    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        """Take one step. Where updates are compiled, each `update_op` is compiled apart."""

    @abc.abstractmethod
    def read(self) -> list[np.ndarray]: ...

    @abc.abstractmethod
    def typed_state(self) -> list[tuple[np.ndarray, str]]:
        """Return each piece of the optimizer's state with its dtype, unlisted counters last."""

    def named_state(self, variable: int) -> dict[str, np.ndarray]:
        """Return one variable's state by name, and perhaps more. Unnamed state goes by position."""
        return {f"#{i + 1}": x for i, x in enumerate(self.state())}

    def state(self) -> list[np.ndarray]:
        return [values for values, _ in self.typed_state()]

    @abc.abstractmethod
    def set_state(self, position: int, value: np.ndarray) -> None: ...

    @abc.abstractmethod
    def save(self, folder: Path) -> None: ...

    @abc.abstractmethod
    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        """Load a checkpoint. `gradients` has one for each variable that has slots in it."""

    @classmethod
    def driver_for(cls, mode: Mode) -> Any:
        return cls.driver

    def slots(self, reader: SlotReader | None) -> list[tuple[str, int, bool]]:
        """Return each slot that can be read by name, with its `id` and whether it is listed."""
        return []

    def settable(self) -> list[str]:
        """Return the hyperparameters that users can change on a running optimizer."""
        return []

    def entries(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return what users write into a group to give it these settings."""
        return settings


class Tabulated:
    """A reference schedule that an optimizer can call on its framework's tensors.

    Attributes such as `kind` and `decay_steps` are those of the schedule.
    """

    def __init__(self, schedule: Any, steps: int, look_up: Callable[[Any, Any], Any]) -> None:
        self._schedule, self._look_up = schedule, look_up
        # One entry to spare, so that an optimizer that is a step ahead shows as such.
        self._table = np.array([schedule(step) for step in range(steps + 1)], dtype=np.float64)

    def __call__(self, step: Any) -> Any:
        return self._look_up(self._table, step)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._schedule, name)


def tabulate_schedules(
    trial: Trial, look_up: Callable[[Any, Any], Any] = lambda table, step: float(table[int(step)])
) -> dict[str, Any]:
    """Return the trial's scheduled hyperparameters by name, as tables that `look_up` reads."""
    return {
        name: Tabulated(value, len(trial.steps), look_up)
        for name, value in vars(trial.settings).items()
        if callable(value)
    }


def device_name(setup: Setup) -> str | None:
    return "gpu" if setup.device is Capability.GPU else setup.place


def parts_of_device(name: str) -> tuple[str, int]:
    """Return the kind and index of a device, spelled such as cuda, gpu:1 or /device:GPU:0."""
    kind, index = re.findall(r"^(?:/?device:|/)?(.*?)(?::(\d+))?$", name, re.DOTALL)[0]
    return "gpu" if kind == "cuda" else kind, int(index or 0)


def first_learning_rate(trial: Trial) -> float:
    rate = trial.settings.learning_rate
    return float(rate(0) if callable(rate) else rate)


def dtype_name(name: str, size: int) -> str:
    """Return a dtype's name, or `QUANTIZED`. A single byte is only a flag or a count."""
    return QUANTIZED if size > 1 and re.search(r"int8|float8", name) else name


class Team(abc.ABC):
    """What a framework's ranks need. It has no instances: a process belongs to one team at most."""

    # What drives an optimizer on each rank. It reads and writes whole weights.
    adapter: type[Adapter]

    @staticmethod
    @abc.abstractmethod
    def require_devices(device: str | None, ranks: int) -> None:
        """Raise `NotOffered` unless each rank can have a device of its own."""

    @staticmethod
    @abc.abstractmethod
    def environment(device: str | None, ranks: int) -> dict[str, str]:
        """Return the variables for each process, which may also serve one rank more than these."""

    @staticmethod
    def can_fork(device: str | None) -> bool:
        """Whether a copy of this process would still work."""
        return False

    @staticmethod  # noqa: B027
    def join(device: str | None, rank: int, size: int, path: str) -> None:
        """Meet the others at this path. `device` is this rank's own."""

    @staticmethod
    def join_alone() -> bool:
        """Make this process a group of one, and return whether that has changed anything."""
        return False

    @staticmethod  # noqa: B027
    def leave() -> None:
        """Leave the group. NCCL waits here for all of its ranks."""


# For each axis of the mesh, the weight's axis that it splits, or None where it holds replicas.
# In place of all that, None is an ordinary array of which each rank has its own copy.
Split = Optional[Tuple[Optional[int], ...]]


class Engine(enum.Enum):
    """What shards the weights, where the suite does not place them itself."""

    # It wraps a model, and makes the gradients in a backward pass.
    MODEL = enum.auto()
    # It gives each rank an optimizer for only some of the weights.
    PARTITION = enum.auto()


@dataclass(frozen=True)
class Sharding:
    """A mesh of ranks, and how each weight is split over it."""

    mesh: tuple[int, ...]
    # One for each weight.
    splits: Sequence[Split]
    engine: Engine | None = None
    is_seeded_apart: bool = False
    # By rank and by weight, what that rank's gradient is multiplied by, if they are to differ.
    factors: Sequence[Sequence[Any]] = ()

    @property
    def ranks(self) -> int:
        return int(np.prod(self.mesh))

    def axes(self, variable: int, shape: tuple[int, ...]) -> list[int | None]:
        """Return the weight's axis that each axis of the mesh splits, counted from 0."""
        split = self.splits[variable] or [None] * len(self.mesh)
        return [None if axis is None else axis % len(shape) for axis in split]

    def pieces(self, variable: int, shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
        """Yield the slice that each rank holds. The last ones may be shorter, or empty."""
        for place in itertools.product(*map(range, self.mesh)):
            spans = [range(side) for side in shape]
            for axis, count, position in zip(self.axes(variable, shape), self.mesh, place):
                if axis is not None:
                    length = -(-len(spans[axis]) // count)
                    spans[axis] = spans[axis][position * length : (position + 1) * length]
            yield tuple(slice(span.start, span.stop) for span in spans)

    def is_even(self, trial: Trial) -> bool:
        return all(
            len({weight.start[piece].shape for piece in self.pieces(i, weight.shape)}) == 1
            for i, weight in enumerate(trial.weights)
        )
