"""`tf.contrib.opt`, which ships with TensorFlow 1."""

from __future__ import annotations

from typing import Any

from optconform import Implementation, reference

from ._requirements import needs

with needs("'tensorflow<2' (on Python 3.7)"):
    from tensorflow.contrib import opt
    from tensorflow.contrib.opt.python.training import sign_decay


def _sign_decay(decay: Any) -> Any:
    if decay is None:
        return None
    shape = () if decay.kind == "linear" else (decay.num_periods, decay.zero_after)
    return getattr(sign_decay, f"get_{decay.kind}_decay_fn")(decay.decay_steps, *shape)


IMPLEMENTATIONS = [
    Implementation(
        reference.PowerSign,
        lambda h: opt.PowerSignOptimizer(
            h.learning_rate, h.base, h.beta, _sign_decay(h.sign_decay)
        ),
        "contrib.PowerSign",
    ),
    Implementation(
        reference.AddSign,
        lambda h: opt.AddSignOptimizer(h.learning_rate, h.alpha, h.beta, _sign_decay(h.sign_decay)),
        "contrib.AddSign",
    ),
    Implementation.from_class(opt.LazyAdamOptimizer, reference.Adam, name="contrib.LazyAdam"),
]
