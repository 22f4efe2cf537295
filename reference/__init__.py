"""The update rules in NumPy: what is right. Only the names exported here are public."""

from optconform.reference.adam import Adam
from optconform.reference.adamirror import Adamirror
from optconform.reference.adamw import AdamW
from optconform.reference.amsgrad import AMSGrad
from optconform.reference.fields import hyperparameter, variant
from optconform.reference.powersign import PowerSign
from optconform.reference.radam import RAdam
from optconform.reference.rule import Rule, State
from optconform.reference.schedules import CosineDecay, InverseTimeDecay, LinearDecay, RestartDecay
from optconform.reference.sparse import SparseGradient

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
