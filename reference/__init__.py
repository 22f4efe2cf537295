"""The update rules in NumPy: what is right. Only the names exported here are public."""

from .adabelief import AdaBelief
from .adadelta import Adadelta
from .adafactor import Adafactor
from .adagrad import Adagrad
from .adam import Adam
from .adamax import Adamax
from .adamirror import Adamirror
from .adamw import AdamW
from .addsign import AddSign
from .amsgrad import AMSGrad
from .fields import hyperparameter, option, variant
from .lamb import LAMB
from .lion import Lion
from .muon import Muon
from .nadam import NAdam
from .powersign import PowerSign
from .radam import RAdam
from .rmsprop import RMSprop
from .rule import Rule, State
from .sampling import sampled
from .schedules import CosineDecay, InverseTimeDecay, LinearDecay, RestartDecay
from .sgd import SGD
from .sparse import SparseGradient

__all__ = [
    "LAMB",
    "SGD",
    "AMSGrad",
    "AdaBelief",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Adamirror",
    "AddSign",
    "CosineDecay",
    "InverseTimeDecay",
    "LinearDecay",
    "Lion",
    "Muon",
    "NAdam",
    "PowerSign",
    "RAdam",
    "RMSprop",
    "RestartDecay",
    "Rule",
    "SparseGradient",
    "State",
    "hyperparameter",
    "option",
    "sampled",
    "variant",
]
