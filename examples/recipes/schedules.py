"""A warm-up and a cosine, in the ways that people write them. The optimizers are all equal."""

import keras
import optax
import torch
import transformers
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, OneCycleLR, SequentialLR

PEAK, WARMUP, TOTAL = 3e-4, 200, 2000


def in_transformers(params):
    optimizer = torch.optim.Adam(params, PEAK)
    return optimizer, transformers.get_cosine_schedule_with_warmup(optimizer, WARMUP, TOTAL)


def _in_torch(params, cosine_steps, **start):
    optimizer = torch.optim.Adam(params, PEAK)
    warmup = LinearLR(optimizer, total_iters=WARMUP, **start)
    cosine = CosineAnnealingLR(optimizer, cosine_steps)
    return optimizer, SequentialLR(optimizer, [warmup, cosine], [WARMUP])


def in_torch(params):
    """torch: `LinearLR(start_factor=1e-8)`, then `CosineAnnealingLR(total - warmup)`"""
    return _in_torch(params, TOTAL - WARMUP, start_factor=1e-8)


def in_torch_from_its_default(params):
    """torch: the same, with `LinearLR`'s default start"""
    return _in_torch(params, TOTAL - WARMUP)


def in_torch_over_the_total(params):
    """torch: the same, with `CosineAnnealingLR(total)`"""
    return _in_torch(params, TOTAL, start_factor=1e-8)


def in_one_cycle(params):
    """torch: `OneCycleLR(pct_start=warmup / total, cycle_momentum=False)`"""
    optimizer = torch.optim.Adam(params, PEAK)
    share = WARMUP / TOTAL
    return optimizer, OneCycleLR(optimizer, PEAK, TOTAL, pct_start=share, cycle_momentum=False)


def in_optax():
    """optax: `warmup_cosine_decay_schedule(0, peak, warmup, decay_steps=total)`"""
    return optax.adam(optax.warmup_cosine_decay_schedule(0, PEAK, WARMUP, TOTAL))


def in_optax_without_the_warmup():
    """optax: the same, with `decay_steps=total - warmup`"""
    return optax.adam(optax.warmup_cosine_decay_schedule(0, PEAK, WARMUP, TOTAL - WARMUP))


def _in_keras(decay_steps):
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, decay_steps, warmup_target=PEAK, warmup_steps=WARMUP
    )
    return keras.optimizers.Adam(schedule, epsilon=1e-8)


def in_keras():
    """Keras: `CosineDecay(0, decay_steps=total - warmup)` with a warm-up"""
    return _in_keras(TOTAL - WARMUP)


def in_keras_over_the_total():
    """Keras: the same, with `decay_steps=total`"""
    return _in_keras(TOTAL)
