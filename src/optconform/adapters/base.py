"""What an adapter does for the checks, which see only NumPy."""

from __future__ import annotations

import re
import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import AbstractSet, Any, Callable, Collection, Mapping, Sequence

import numpy as np

from ..analysis.errors import NotRun, SkipKind
from ..analysis.life import Group
from ..analysis.shards import Sharding
from ..analysis.trial import Gradient, Trial
from .capabilities import Capability, Habit, Layout, Mode

# Makes the port's optimizer. Keyword arguments replace hyperparameters by native objects.
# Where the API wants them in the constructor, the one positional argument is the parameters.
Build = Callable[..., Any]
SlotReader = Callable[[Any, Any], Mapping[str, Any]]
# Stands for the dtype of state that is packed into 8 bits or fewer.
QUANTISED = "quantised"


@dataclass(frozen=True)
class Setup:
    """How a trial is run."""

    mode: Mode
    index: str = "int32"
    # The form in which the rate is given, if not as a number.
    rate: Capability | None = None
    # Strictly on a GPU, on the DEVICE that `place` names, or on a SECOND_CPU for every other one.
    device: Capability | None = None
    # The device as its user named it. A port fills in its own.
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
    # The framework's process-wide default, if it is to be changed.
    default_dtype: str | None = None
    # The variables that the constructor is given, where it takes any and not all as one group.
    groups: Sequence[Group] = ()
    # An optimizer whose config is to make this one, on the way through CONFIG.
    model: Any = None
    # An optimizer that is in use already, to drive in place of a new one.
    optimizer: Any = None
    habit: Habit | None = None
    # A load's cast of single numbers to the weights' dtype is undone.
    keeps_scalars: bool = False


@dataclass(frozen=True)
class Slot:
    name: str
    identity: object
    listed: bool


class Adapter(ABC):
    """Drives one optimizer with its variables, and makes each call into it within `calling`.

    A subclass writes those of the optional methods that its API's capabilities call for.
    """

    optimizer: Any

    @abstractmethod
    def __init__(self, build: Build, trial: Trial, setup: Setup) -> None: ...

    @abstractmethod
    def renew(self) -> None:
        """Build the optimizer anew, for the same variables."""

    @abstractmethod
    def write(self, values: Sequence[np.ndarray]) -> None: ...

    @abstractmethod
    def step(self, gradients: Sequence[Gradient], update_op: int = 0) -> None:
        """Where updates are compiled, each `update_op` is compiled apart."""

    @abstractmethod
    def read(self) -> list[np.ndarray]: ...

    @abstractmethod
    def state(self) -> list[np.ndarray]:
        """Everything that the optimizer lists as its state, then the counters that it does not."""

    @abstractmethod
    def state_dtypes(self) -> list[str]:
        """The dtype of each piece of `state`, or QUANTISED."""

    @abstractmethod
    def set_state(self, position: int, value: np.ndarray) -> None: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def restore(self, folder: Path, gradients: Sequence[Gradient]) -> None:
        """Load a checkpoint. `gradients` has one for each variable that has slots in it."""

    @classmethod
    @abstractmethod
    def script(cls, optimizer: str, dtype: str, setup: Setup) -> tuple[list[str], str]:
        """Imports, and source that defines `train(steps)` around the expression `optimizer`.

        Each step is the weights to set and their gradients, as lists. A sparse gradient is a
        tuple of indices and rows. `train` returns the last weights as arrays, and may use `np`.
        """

    @classmethod
    @abstractmethod
    def runs(cls, methods: Collection[str], setups: Sequence[Setup]) -> tuple[list[str], str]:
        """Imports, and source that defines a class with these of the adapter's methods.

        It is made from a function that builds the optimizer, the weights and their dtype. Its
        `step` takes a seed and the gradients, and `restore` the weights and what `save` returned.
        """

    @abstractmethod
    def run_call(self) -> tuple[str, list[str]] | None:
        """That class's name, and its further arguments for this setup, if it can be told."""

    @classmethod
    def locate(cls, name: str) -> str:
        """Where an array really lies that is put on this device. Raises `NotRun` if nowhere."""
        raise NotRun(SkipKind.NO_HARDWARE, f"plain arrays lie on the CPU, and not on {name}")

    @classmethod
    def accelerator(cls) -> str | None:
        """What `--device` calls the one that the framework sees on this machine."""
        return None

    @classmethod
    def device_scope(cls, name: str) -> str | None:
        """The source of a context manager that makes a script use this device, if it needs one."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release what garbage collection would not."""

    def slots(self, reader: SlotReader | None) -> list[list[Slot]]:
        """Each variable's slots, where they can be read by name."""
        return []

    def misplaced(self) -> list[str]:
        """What is not on the device that it should be on."""
        raise NotImplementedError

    def last_gradients(self) -> list[np.ndarray]:
        """The values that the last step's gradients hold now."""
        raise NotImplementedError

    def overwrite_gradients(self) -> None:
        """Zero the last step's gradients in place."""
        raise NotImplementedError

    def set_rate(self, rate: float) -> None:
        raise NotImplementedError

    def settable(self) -> list[str]:
        """The hyperparameters that users can change on a running optimizer."""
        return []

    def change(self, group: int, name: str, value: Any) -> None:
        raise NotImplementedError

    def add_group(self, group: Group) -> None:
        raise NotImplementedError

    def group_settings(self) -> list[dict[str, str]]:
        """Each group's entries but the weights, as text."""
        raise NotImplementedError

    def entries(self, settings: Mapping[str, Any]) -> Mapping[str, Any]:
        """What users write into a group to give it these settings."""
        return settings

    @property
    def evaluates(self) -> bool:
        """Whether the optimizer has a mode for training, and another for evaluating."""
        return False

    def train(self, is_on: bool) -> None:  # noqa: B027
        """Switch between those modes, if it has them."""

    def unsafe_to_load(self, folder: Path) -> str | None:
        """Why the framework's safe loader refuses a checkpoint, if it does."""
        raise NotImplementedError

    def duplicate(self, pickled: bool) -> None:
        """Carry on with a copy of the optimizer and its variables."""
        raise NotImplementedError

    def overflow(self) -> None:
        """Have the framework's loss scaling meet infinite gradients."""
        raise NotImplementedError

    def load_from(self, other: Adapter) -> None:
        raise NotImplementedError

    def wrong_loss(self) -> str | None:
        """What the last step returned, if that was not its closure's loss."""
        raise NotImplementedError

    def iterations(self) -> int:
        raise NotImplementedError

    def copy_weights_from(self, other: Adapter) -> None:
        raise NotImplementedError

    def foreign_state(self) -> list[str]:
        """Listed state that belongs to another graph."""
        raise NotImplementedError

    def unordered_reads(self) -> list[str]:
        """Variables that an update reads and writes in no fixed order."""
        raise NotImplementedError

    def ops_without_gpu_kernel(self) -> list[str]:
        raise NotImplementedError


class Tabulated:
    """A reference schedule that a port can call on its framework's tensors.

    Attributes such as `kind` and `decay_steps` are those of the schedule.
    """

    def __init__(self, schedule: Any, steps: int, look_up: Callable[[Any, Any], Any]) -> None:
        self._schedule = schedule
        self._look_up = look_up
        # One entry to spare, so that a port that is a step ahead shows as such.
        self._table = np.array([schedule(step) for step in range(steps + 1)], dtype=np.float64)

    def __call__(self, step: Any) -> Any:
        return self._look_up(self._table, step)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._schedule, name)


def tabulate_schedules(trial: Trial, look_up: Callable[[Any, Any], Any]) -> dict[str, Any]:
    """The trial's scheduled hyperparameters, by name."""
    return {
        name: Tabulated(value, len(trial.steps), look_up)
        for name, value in vars(trial.settings).items()
        if callable(value)
    }


def device_name(setup: Setup) -> str | None:
    return "gpu" if setup.device is Capability.GPU else setup.place


def parts_of_device(name: str) -> tuple[str, int]:
    """From any framework's spelling, such as cuda, gpu:1 or /device:GPU:0."""
    kind, index = re.findall(r"^(?:/?device:|/)?(.*?)(?::(\d+))?$", name, re.DOTALL)[0]
    return "gpu" if kind == "cuda" else kind, int(index or 0)


def first_rate(trial: Trial) -> float:
    rate = trial.settings.learning_rate
    return float(rate(0) if callable(rate) else rate)


def dtype_name(name: str, size: int) -> str:
    """A single small number is a flag or a count, and no packed slot."""
    return QUANTISED if size > 1 and re.search(r"int8|float8", name) else name


def class_of(name: str, methods: Mapping[str, str], wanted: Collection[str]) -> str:
    """Source, from those of the `methods` that are wanted. Every run starts, steps and is read."""
    chosen = [text for key, text in methods.items() if key in ("start", "step", *wanted)]
    return f"class {name}:\n" + textwrap.indent("\n".join(chosen), "    ")


def is_plain(setup: Setup, **allowed: Any) -> bool:
    """Whether a script needs no words for it. Where an API has no groups, they change nothing."""
    usual = Setup(setup.mode, groups=setup.groups, place=setup.place, **allowed)
    return setup in (usual, replace(usual, rate=Capability.RATE_ASSIGNED))
