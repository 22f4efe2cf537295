"""A usual recipe for a transformer, in PyTorch."""

import math

import torch

import optconform


def recipe(model, warmup=200, total=5000):
    def share_of_peak(step):
        if step < warmup:
            return step / warmup
        return (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2

    matrices = [p for p in model.parameters() if p.ndim > 1]
    vectors = [p for p in model.parameters() if p.ndim == 1]
    optimizer = torch.optim.AdamW(
        [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}],
        lr=3e-4,
        betas=(0.9, 0.95),
        weight_decay=0.1,
    )
    return optconform.Recipe(
        optimizer,
        torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_peak),
        before_step=lambda: torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0),
    )
