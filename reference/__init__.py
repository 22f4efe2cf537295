"""The update rules in NumPy: what is right. Only the names exported here are public."""

from .adabelief import AdaBelief
from .adadelta import Adadelta
from .adafactor import Adafactor
from .adagrad import Adagrad
from .adagrad_da import AdagradDA
from .adam import Adam
from .adamax import Adamax
from .adamirror import Adamirror
from .adamw import AdamW
from .adan import Adan
from .addsign import AddSign
from .ademamix import AdEMAMix
from .adopt import ADOPT
from .amsgrad import AMSGrad
from .asgd import ASGD
from .fields import hyperparameter, option, variant
from .ftrl import FTRL
from .lamb import LAMB
from .lars import LARS
from .lion import Lion
from .madgrad import MADGRAD
from .muon import Muon
from .nadam import NAdam
from .novograd import NovoGrad
from .powersign import PowerSign
from .proximal import ProximalAdagrad, ProximalGradientDescent
from .radam import RAdam
from .rmsprop import RMSprop
from .rprop import Rprop
from .rule import Rule, State
from .sampling import sampled
from .schedule_free import ScheduleFreeAdamW
from .schedules import CosineDecay, InverseTimeDecay, LinearDecay, RestartDecay
from .sgd import SGD
from .sparse import SparseGradient
from .yogi import Yogi

__all__ = [
    "ADOPT",
    "ASGD",
    "FTRL",
    "LAMB",
    "LARS",
    "MADGRAD",
    "SGD",
    "AMSGrad",
    "AdEMAMix",
    "AdaBelief",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "AdagradDA",
    "Adam",
    "AdamW",
    "Adamax",
    "Adamirror",
    "Adan",
    "AddSign",
    "CosineDecay",
    "InverseTimeDecay",
    "LinearDecay",
    "Lion",
    "Muon",
    "NAdam",
    "NovoGrad",
    "PowerSign",
    "ProximalAdagrad",
    "ProximalGradientDescent",
    "RAdam",
    "RMSprop",
    "RestartDecay",
    "Rprop",
    "Rule",
    "ScheduleFreeAdamW",
    "SparseGradient",
    "State",
    "Yogi",
    "hyperparameter",
    "option",
    "sampled",
    "variant",
]
