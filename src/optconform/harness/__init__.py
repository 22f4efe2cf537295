"""A check, its cases, and running one to a result. The checks import from here alone."""

from optconform.reference import InverseTimeDecay, SparseGradient
from optconform.reference.fields import with_values

from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Habit, Layout, Role
from ..analysis import settings
from ..analysis.comparison import Mismatch
from ..analysis.errors import Departure
from ..analysis.inputs import TWO_SHAPES
from ..analysis.life import STEP, Action, Event, Group, other_values
from ..analysis.rules import is_elementwise, takes
from ..analysis.shards import Engine
from ..analysis.trial import UNLISTED, Path, Recording, Trial, with_numbers, zeros_like
from ..ports.training import Training
from . import clocks, crossing, laws, life, other_port, packed, shards, stochastic
from .case import KEEP_IN_FLOAT32, NARROW_FLOAT64, Case
from .declaration import (
    BASIC_HEADLINES,
    DISTINCT_MODES,
    EVERY_MODE,
    FLOATS,
    FREE_RUNNING,
    MAIN_MODES,
    Basis,
    check,
)

__all__ = [
    "BASIC_HEADLINES",
    "DISTINCT_MODES",
    "EVERY_MODE",
    "FLOATS",
    "FREE_RUNNING",
    "KEEP_IN_FLOAT32",
    "MAIN_MODES",
    "NARROW_FLOAT64",
    "STEP",
    "TWO_SHAPES",
    "UNLISTED",
    "Action",
    "Basis",
    "Capability",
    "Case",
    "Departure",
    "Engine",
    "Event",
    "Group",
    "Habit",
    "InverseTimeDecay",
    "Layout",
    "Mismatch",
    "Path",
    "PortError",
    "Recording",
    "Role",
    "SparseGradient",
    "Training",
    "Trial",
    "check",
    "clocks",
    "crossing",
    "is_elementwise",
    "laws",
    "life",
    "other_port",
    "other_values",
    "packed",
    "settings",
    "shards",
    "stochastic",
    "takes",
    "with_numbers",
    "with_values",
    "zeros_like",
]
