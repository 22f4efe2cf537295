"""Two recipes that agree on the built-in model, and not on this one."""

import torch
from torch import nn


def make():
    def block():
        return nn.ModuleDict({"ln": nn.LayerNorm(768), "mlp": nn.Linear(768, 768)})

    return nn.ModuleDict({"blocks": nn.ModuleList([block(), block()])})


def _adamw(model, is_spared):
    groups = {False: {"params": []}, True: {"params": [], "weight_decay": 0.0}}
    for name, weight in model.named_parameters():
        groups[is_spared(name, weight)]["params"].append(weight)
    return torch.optim.AdamW(groups.values(), lr=2e-5, weight_decay=0.1)


def by_rank(model):
    return _adamw(model, lambda name, weight: weight.ndim < 2)


def by_name(model):
    return _adamw(model, lambda name, weight: name.endswith(("bias", "LayerNorm.weight")))
