"""Libraries of PyTorch optimizers."""

import lion_pytorch
import pytorch_optimizer
import timm.optim
import torch_optimizer
import torchao.optim

from examples.lion.lion import Lion
from optconform import Implementation, reference

PORTS = [
    Implementation.from_class(lion_pytorch.Lion, Lion, name="lion-pytorch"),
    Implementation.from_class(pytorch_optimizer.RAdam, reference.RAdam, name="pytorch_optimizer"),
    Implementation.from_class(timm.optim.RAdamLegacy, reference.RAdam, name="timm.RAdamLegacy"),
    Implementation.from_class(torch_optimizer.RAdam, reference.RAdam, name="torch-optimizer"),
    Implementation.from_class(torchao.optim._AdamW, reference.AdamW, name="torchao"),
]
