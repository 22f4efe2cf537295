"""Libraries of PyTorch optimizers."""

import functools

import bitsandbytes
import dadaptation
import lion_pytorch
import madgrad
import pytorch_optimizer
import schedulefree
import timm.optim
import torch_optimizer
import torchao.optim

from optconform import Implementation, reference

_CLASSES = {
    "bitsandbytes.8bit": [
        (bitsandbytes.optim.AdamW8bit, reference.AdamW),
        (bitsandbytes.optim.Lion8bit, reference.Lion),
    ],
    "bitsandbytes": [(bitsandbytes.optim.AdEMAMix, reference.AdEMAMix)],
    "lion-pytorch": [(lion_pytorch.Lion, reference.Lion)],
    "madgrad": [(madgrad.MADGRAD, reference.MADGRAD)],
    "pytorch_optimizer": [
        (pytorch_optimizer.RAdam, reference.RAdam),
        (pytorch_optimizer.Lion, reference.Lion),
        (pytorch_optimizer.Adan, reference.Adan),
        (pytorch_optimizer.AdEMAMix, reference.AdEMAMix),
        (pytorch_optimizer.ADOPT, reference.ADOPT),
        (pytorch_optimizer.FTRL, reference.FTRL),
        (pytorch_optimizer.LARS, reference.LARS),
        (pytorch_optimizer.MADGRAD, reference.MADGRAD),
        (pytorch_optimizer.NovoGrad, reference.NovoGrad),
        (pytorch_optimizer.ScheduleFreeAdamW, reference.ScheduleFreeAdamW),
        (pytorch_optimizer.Yogi, reference.Yogi),
    ],
    "schedulefree": [(schedulefree.AdamWScheduleFree, reference.ScheduleFreeAdamW)],
    "timm": [
        (timm.optim.AdaBelief, reference.AdaBelief),
        (timm.optim.Adan, reference.Adan),
        (timm.optim.Adopt, reference.ADOPT),
        (timm.optim.Lars, reference.LARS),
        (timm.optim.Lamb, reference.LAMB),
        (timm.optim.Lion, reference.Lion),
        (timm.optim.RMSpropTF, reference.RMSprop),
    ],
    "timm.RAdamLegacy": [(timm.optim.RAdamLegacy, reference.RAdam)],
    "torch-optimizer": [
        (torch_optimizer.RAdam, reference.RAdam),
        (torch_optimizer.Lamb, reference.LAMB),
        (torch_optimizer.Yogi, reference.Yogi),
    ],
    "torchao": [(torchao.optim._AdamW, reference.AdamW)],
    "torchao.4bit": [(torchao.optim.AdamW4bit, reference.AdamW)],
    "torchao.8bit": [(torchao.optim.AdamW8bit, reference.AdamW)],
    "torchao.stochastic": [
        (functools.partial(torchao.optim._AdamW, bf16_stochastic_round=True), reference.AdamW)
    ],
}

# Those that break a law, and some that keep all.
_WITHOUT_RULE = {
    dadaptation: "DAdaptAdaGrad DAdaptAdam DAdaptAdan DAdaptLion",
    pytorch_optimizer: "AdaBound AdaFactor AdaGC ApolloDQN ASGD CAME DAdaptAdaGrad DAdaptAdam "
    "DAdaptAdan DAdaptLion DAdaptSGD Kron Prodigy Ranger SOAP SPlus",
    timm.optim: "Adahessian",
}

PORTS = [
    Implementation.from_class(cls, rule, name=name)
    for name, classes in _CLASSES.items()
    for cls, rule in classes
]
PORTS += [
    Implementation.from_class(
        getattr(module, name), None, name=f"{module.__name__.partition('.')[0]}.{name}"
    )
    for module, names in _WITHOUT_RULE.items()
    for name in names.split()
]
