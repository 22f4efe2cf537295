"""The recipe of in_torch.py, moved to Keras: a first try, and then the right one."""

import keras


def first_try(warmup=200, total=5000):
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, decay_steps=total, warmup_target=3e-4, warmup_steps=warmup
    )
    return keras.optimizers.AdamW(schedule, weight_decay=0.1, beta_2=0.95, clipnorm=1.0)


def recipe(warmup=200, total=5000):
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, decay_steps=total - warmup, warmup_target=3e-4, warmup_steps=warmup
    )
    optimizer = keras.optimizers.AdamW(
        schedule, weight_decay=0.1, beta_2=0.95, epsilon=1e-8, global_clipnorm=1.0
    )
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    return optimizer
