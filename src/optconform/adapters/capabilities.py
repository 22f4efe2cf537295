"""The terms in which a check asks for what it needs, and an adapter says what it has."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, Mapping


class Capability(enum.Enum):
    """Something that not every API has. The value is the word by which users select its cases."""

    DENSE = "dense"
    SPARSE = "sparse"
    INT64_INDICES = "int64"
    BAD_INDICES = "bad_index"
    MISSING_GRADIENTS = "missing"
    MUTABLE_GRADIENTS = "mutable_gradients"
    MUTABLE_ROWS = "mutable_rows"
    # The caller may overwrite a gradient once the step has returned.
    REUSED_GRADIENTS = "reused_gradients"

    RATE_AS_TENSOR = "tensor"
    RATE_AS_VARIABLE = "variable"
    RATE_AS_CALLABLE = "callable"
    RATE_ASSIGNED = "assigned"
    RATE_AS_SCHEDULE = "schedule"
    MULTIPLIERS = "lr_multiplier"
    GROUPS = "groups"

    LAYOUTS = "layouts"
    COMPLEX = "complex"
    # Its kernels take many variables at once, in batches.
    BATCHES = "batches"
    DEFAULT_DTYPE = "default_dtype"

    CLOSURE = "closure"
    COMPILE = "compile"
    # One optimizer can load another's state without a file in between.
    LIVE_STATE = "live_state"
    # Its loader has a mode that runs no code from the file.
    SAFE_LOAD = "safe_load"
    # An optimizer may have a mode for training, and another for evaluating.
    EVALUATION = "evaluation"
    CONFIG = "config"
    # Keras's `save_weights`, its `model.save`, and a `load_model` that is told of the class.
    WEIGHTS_FILE = "save_weights"
    MODEL_FILE = "save_model"
    CUSTOM_OBJECTS = "custom_objects"
    # Keras's `finalize_variable_values`, after the last step.
    FINALIZE = "finalize"
    LEGACY = "legacy"
    ITERATIONS = "iterations"
    MINIMIZE = "minimize"
    MIRRORED = "mirrored"
    LOSS_SCALE = "loss_scale"

    REF_VARIABLES = "ref"
    UNKNOWN_SHAPES = "unknown_shapes"
    UPDATE_OPS = "update_ops"
    TWO_SESSIONS = "two_sessions"
    GRAPH_OPS = "graph_ops"
    GRAPH_ORDER = "graph_order"

    GPU = "gpu"
    SECOND_CPU = "second_cpu"
    # A run has the next one only with `--device`, and the rest only with `--ranks`.
    DEVICE = "device"
    SHARDS = "shards"
    REPLICAS = "replicas"
    SHARDED_MODEL = "sharded_model"
    # Each rank is a process with its own optimizer and generators.
    PROCESSES = "processes"

    def __str__(self) -> str:
        return self.value


class Layout(enum.Enum):
    """How weights and gradients lie in memory, where that is not row by row."""

    TRANSPOSED = "transposed"
    TRANSPOSED_WEIGHTS = "transposed_weights"
    TRANSPOSED_GRADIENTS = "transposed_gradients"
    # Every other element of a larger array.
    SLICED_WEIGHTS = "sliced_weights"
    SLICED_GRADIENTS = "sliced_gradients"
    # A stretch in the middle of a larger array.
    OFFSET = "offset"
    CHANNELS_LAST = "channels_last"

    def __str__(self) -> str:
        return self.value


class Requirement(enum.Enum):
    """What some optimizers need with each step, beyond dense gradients."""

    LOSS = "the loss"
    GRAPH = "gradients that can be differentiated again"
    # A dense gradient is handed over as a sparse one that names every row.
    SPARSE = "sparse gradients"


class Role(enum.Enum):
    """What a mode is good for. Checks choose modes by role, and never by name."""

    # The one to use where the mode cannot matter.
    USUAL = enum.auto()
    # Any ordinary way to run an update.
    ORDINARY = enum.auto()
    # It can reach code of its own in an optimizer.
    DISTINCT = enum.auto()
    # It can hand an optimizer's lists and blocks to other kernels than the usual mode does.
    OWN_KERNELS = enum.auto()
    # The optimizer's Python code runs on each step.
    UNTRACED = enum.auto()
    # An optimizer can be changed, copied and replaced between steps, at little cost.
    LIVE = enum.auto()
    # That code runs once, to make a function.
    TRACED = enum.auto()
    # That code makes a graph, whose ops run in any order that it allows.
    DEFERRED = enum.auto()
    # The update goes through the XLA compiler.
    XLA = enum.auto()
    FASTEST = enum.auto()


@dataclass(frozen=True, eq=False)
class Mode:
    """One way in which a framework runs an update."""

    name: str
    roles: frozenset[Role]
    # How test ids spell it, if not by its name; and other words by which users select it.
    spelling: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    needs: tuple[Capability, ...] = ()
    lacks: frozenset[Capability] = frozenset()
    # The arguments of the framework's own base class that do not work in it.
    breaks: frozenset[str] = frozenset()
    # The constructor arguments by which users choose it.
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @property
    def axes(self) -> tuple[str, ...]:
        return self.spelling or (self.name,)
