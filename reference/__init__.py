"""The update rules in NumPy: what is right. Only the names exported here are public."""

from .adam import Adam
from .adamirror import Adamirror
from .adamw import AdamW
from .amsgrad import AMSGrad
from .fields import hyperparameter, variant
from .powersign import PowerSign
from .radam import RAdam
from .rule import Rule, State
from .schedules import CosineDecay, InverseTimeDecay, LinearDecay, RestartDecay
from .sparse import SparseGradient

__all__ = [
    "AMSGrad",
    "Adam",
    "AdamW",
    "Adamirror",
    "CosineDecay",
    "InverseTimeDecay",
    "LinearDecay",
    "PowerSign",
    "RAdam",
    "RestartDecay",
    "Rule",
    "SparseGradient",
    "State",
    "hyperparameter",
    "variant",
]
