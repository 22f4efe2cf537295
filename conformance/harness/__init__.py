"""A check, its cases, and running one to a result. The checks import from here alone."""

from optconform.reference import InverseTimeDecay, SparseGradient

from ..adapters.calls import PortError
from ..adapters.capabilities import Capability, Role
from ..analysis import settings
from ..analysis.comparison import Mismatch
from ..analysis.inputs import TWO_SHAPES
from ..analysis.trial import UNLISTED, Path, Recording
from . import clocks
from .case import NARROW_FLOAT64, Case
from .declaration import DISTINCT_MODES, EVERY_MODE, FLOATS, MAIN_MODES, check

__all__ = [
    "DISTINCT_MODES",
    "EVERY_MODE",
    "FLOATS",
    "MAIN_MODES",
    "NARROW_FLOAT64",
    "TWO_SHAPES",
    "UNLISTED",
    "Capability",
    "Case",
    "InverseTimeDecay",
    "Mismatch",
    "Path",
    "PortError",
    "Recording",
    "Role",
    "SparseGradient",
    "check",
    "clocks",
    "settings",
]
