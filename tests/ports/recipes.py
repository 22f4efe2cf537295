"""One usual recipe in each framework, with an argument for each way to get it wrong."""

import math

import optconform

STEPS, WARMUP, PEAK = 300, 40, 3e-4
# The arguments of a wrong twin, and the sentence that it must get.
TWINS = [
    (
        {"total": 100},
        "the learning rates part at step 41: "
        "B's learning rate reaches its lowest near step 101 and A's",
    ),
    (
        {"end": 0.1},
        "the learning rates part at step 41: "
        "B's learning rate ends at 10% of its peak and A's at 0%",
    ),
    ({"decays_biases": True}, "biases decay in B and not in A"),
    ({"limit": 2.0}, "B clips at 2 and A at 1"),
    ({"limit": 5.0}, "B clips at 5 and A at 1"),
    ({"lag": 1}, "B's learning rate is one step behind"),
    ({"pace": 4}, "B's schedule runs 4 times as fast as A's"),
]


def in_torch(model, total=STEPS, end=0.0, decays_biases=False, limit=1.0, lag=0, pace=1, **adam):
    import torch

    def share_of_peak(step):
        step = max(pace * step - lag, 0)
        done = min((step - WARMUP) / (total - WARMUP), 1)
        return step / WARMUP if done < 0 else end + (1 - end) * (1 + math.cos(math.pi * done)) / 2

    decayed, spared = [], []
    for name, weight in model.named_parameters():
        is_spared = "LayerNorm.weight" in name or (name.endswith("bias") and not decays_biases)
        (spared if is_spared else decayed).append(weight)
    groups = [{"params": decayed}, {"params": spared, "weight_decay": 0.0}]
    optimizer = torch.optim.AdamW(groups, **{"lr": PEAK, "weight_decay": 0.1, **adam})
    return optconform.Recipe(
        optimizer,
        torch.optim.lr_scheduler.LambdaLR(optimizer, share_of_peak),
        before_step=lambda: torch.nn.utils.clip_grad_norm_(model.parameters(), limit),
    )


def in_optax(params, total=STEPS, end=0.0, decays_biases=False, limit=1.0, lag=0, pace=1):
    import jax
    import optax

    schedule = optax.warmup_cosine_decay_schedule(0.0, PEAK, WARMUP, total, end * PEAK)
    spared = ["scale"] + ["bias"] * (not decays_biases)
    mask = jax.tree.map_with_path(lambda path, _: path[-1].key not in spared, params)
    adamw = optax.adamw(
        lambda step: schedule(jax.numpy.maximum(pace * step - lag, 0)), weight_decay=0.1, mask=mask
    )
    return optax.chain(optax.clip_by_global_norm(limit), adamw)


def in_keras(total=STEPS, end=0.0, decays_biases=False, limit=1.0, lag=0, pace=1):
    import keras

    class Schedule(keras.optimizers.schedules.CosineDecay):
        def __call__(self, step):
            return super().__call__(keras.ops.maximum(pace * step - lag, 0))

    schedule = Schedule(0.0, total - WARMUP, end, warmup_target=PEAK, warmup_steps=WARMUP)
    optimizer = keras.optimizers.AdamW(schedule, 0.1, epsilon=1e-8, global_clipnorm=limit)
    optimizer.exclude_from_weight_decay(
        var_names=["gamma"] + ["bias", "beta"] * (not decays_biases)
    )
    return optimizer


def sentences(a, b, steps=STEPS):
    return [each.sentence for each in optconform.compare(a, b, steps=steps).differences]
