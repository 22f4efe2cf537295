"""A check, its cases, and running one to a result. The checks import from here alone."""

from optconform.reference import InverseTimeDecay, SparseGradient

from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Layout, Role
from ..analysis import settings
from ..analysis.comparison import Mismatch
from ..analysis.inputs import TWO_SHAPES
from ..analysis.life import STEP, Action, Event, Group, other_values
from ..analysis.rules import is_elementwise, takes
from ..analysis.trial import UNLISTED, Path, Recording
from ..ports.training import Training
from . import clocks, crossing, life
from .case import NARROW_FLOAT64, Case
from .declaration import (
    BASIC_HEADLINES,
    DISTINCT_MODES,
    EVERY_MODE,
    FLOATS,
    FREE_RUNNING,
    MAIN_MODES,
    check,
)

__all__ = [
    "BASIC_HEADLINES",
    "DISTINCT_MODES",
    "EVERY_MODE",
    "FLOATS",
    "FREE_RUNNING",
    "MAIN_MODES",
    "NARROW_FLOAT64",
    "STEP",
    "TWO_SHAPES",
    "UNLISTED",
    "Action",
    "Capability",
    "Case",
    "Event",
    "Group",
    "InverseTimeDecay",
    "Layout",
    "Mismatch",
    "Path",
    "PortError",
    "Recording",
    "Role",
    "SparseGradient",
    "Training",
    "check",
    "clocks",
    "crossing",
    "is_elementwise",
    "life",
    "other_values",
    "settings",
    "takes",
]
