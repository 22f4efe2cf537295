"""The five rules. Each computes a step's scalars once, then updates any number of variables.

Debiasing and rectification are folded into the rate and epsilon of TensorFlow's Adam kernel,
which then computes x -= rate·m / (√v + epsilon). `kernel` is the fast way to update a variable;
`formula` is the same in plain ops, for 16-bit variables, single rows and XLA.
"""

from __future__ import annotations

import functools
from typing import Any, Dict, NamedTuple, Sequence

import tensorflow as tf

from ._scalars import float64, log, rounded, sqrt, where
from ._tensors import (
    IS_TENSORFLOW_1,
    is_resource,
    may_be_in_xla,
    retrace_under_xla,
    run_if,
    run_kernel,
)

Scalars = Dict[str, Any]


class Entry(NamedTuple):
    """One variable's part in a step."""

    variable: Any
    slots: Sequence[Any]
    gradient: Any
    multiplier: float
    # Its weight decay, if it has one.
    decay: Any = None


class Rule:
    slots: tuple[str, ...]

    def scalars(self, t: Any, dtype: Any) -> Scalars:
        """In float64, for step `t` from 1. Those named `rate…` are yet to be scaled by the rate."""
        raise NotImplementedError

    def has_kernel(self, variable: Any) -> bool:
        return True

    def kernel(self, entry: Entry, s: Scalars, use_locking: bool) -> Any:
        raise NotImplementedError

    def after_kernels(self, updated: list[tuple[Entry, Scalars]], use_locking: bool) -> list[Any]:
        """The variables are all on one device."""
        return []

    def formula(self, g: Any, slots: Sequence[Any], s: Scalars) -> tuple[Any, Sequence[Any]]:
        """What to subtract from the variable, and the new slots."""
        raise NotImplementedError


class Adam(Rule):
    slots: tuple[str, ...] = ("m", "v")

    def __init__(self, beta1: Any, beta2: Any, epsilon: Any) -> None:
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def scalars(self, t: Any, dtype: Any) -> Scalars:
        # Debias for the betas that the kernel really uses: 1 - float32(0.999) is off by 1e-5.
        beta1, beta2 = rounded(self.beta1, dtype), rounded(self.beta2, dtype)
        c2 = 1 - beta2**t
        return {
            "beta1": beta1,
            "beta2": beta2,
            "rate": sqrt(c2) / (1 - beta1**t),
            "epsilon": float64(self.epsilon) * sqrt(c2 / (1 - float64(self.beta2) ** t)),
            "zero": 0.0,
        }

    def kernel(self, entry: Entry, s: Scalars, use_locking: bool) -> Any:
        return run_kernel(
            "ApplyAdamWithAmsgrad" if "vhat" in self.slots else "ApplyAdam",
            {"var": entry.variable, **dict(zip(self.slots, entry.slots))},
            grad=entry.gradient,
            lr=s["rate"],
            beta1=s["beta1"],
            beta2=s["beta2"],
            epsilon=s["epsilon"],
            beta1_power=s["zero"],
            beta2_power=s["zero"],
            use_locking=use_locking,
        )

    def formula(self, g: Any, slots: Sequence[Any], s: Scalars) -> tuple[Any, Sequence[Any]]:
        m, v = _moments(g, slots, s)
        return _adaptive(s["rate"], m, v, s["epsilon"]), (m, v)


class AMSGrad(Adam):
    slots = ("m", "v", "vhat")

    def has_kernel(self, variable: Any) -> bool:
        return is_resource(variable) and not may_be_in_xla()

    def kernel(self, entry: Entry, s: Scalars, use_locking: bool) -> Any:
        retrace_under_xla()
        return super().kernel(entry, s, use_locking)

    def formula(self, g: Any, slots: Sequence[Any], s: Scalars) -> tuple[Any, Sequence[Any]]:
        m, v = _moments(g, slots, s)
        vhat = tf.maximum(slots[2], v)
        return _adaptive(s["rate"], m, vhat, s["epsilon"]), (m, v, vhat)


class RAdam(Adam):
    """While it warms up, the Adam kernel only updates the moments and a second kernel moves x."""

    def scalars(self, t: Any, dtype: Any) -> Scalars:
        s = super().scalars(t, dtype)
        beta2 = float64(self.beta2)
        power = beta2**t
        rho_inf = 2 / (1 - beta2) - 1
        rho = rho_inf - 2 * t * power / (1 - power)
        r = sqrt((rho - 4) * (rho - 2) * rho_inf / ((rho_inf - 4) * (rho_inf - 2) * rho))
        rectified = rho > 5
        return {
            **s,
            "rate": where(rectified, r * s["rate"], 0.0),
            "epsilon": where(rectified, s["epsilon"], 1.0),
            "rate_warming_up": where(rectified, 0.0, 1 / (1 - s["beta1"] ** t)),
        }

    def after_kernels(self, updated: list[tuple[Entry, Scalars]], use_locking: bool) -> list[Any]:
        # A branch cannot write to a ref variable; there the second kernel runs on, at rate 0.
        if not all(is_resource(entry.variable) for entry, _ in updated):
            return [_follow_momentum(updated, use_locking)]
        rates = {id(s): s["rate_warming_up"] for _, s in updated}.values()
        warming_up = tf.not_equal(tf.add_n([tf.cast(rate, tf.float64) for rate in rates]), 0)
        return [run_if(warming_up, functools.partial(_follow_momentum, updated, use_locking))]

    def formula(self, g: Any, slots: Sequence[Any], s: Scalars) -> tuple[Any, Sequence[Any]]:
        change, (m, v) = super().formula(g, slots, s)
        return change + s["rate_warming_up"] * m, (m, v)


class Adamirror(Adam):
    """The previous step is derived from the moments before they change, so it needs no slot."""

    def scalars(self, t: Any, dtype: Any) -> Scalars:
        now, before = super().scalars(t, dtype), super().scalars(where(t > 1, t - 1, t), dtype)
        # On the first step m is 0, so that nothing is taken back, if the denominator is not 0 too.
        epsilon = where(t > 1, before["epsilon"], 1.0)
        return {
            **now,
            "rate": 2 * now["rate"],
            "rate_back": -before["rate"],
            "epsilon_back": epsilon,
        }

    def has_kernel(self, variable: Any) -> bool:
        # TensorFlow 1's XLA ignores update_slots, and may take over any graph unannounced.
        return tf.executing_eagerly() or not IS_TENSORFLOW_1

    def kernel(self, entry: Entry, s: Scalars, use_locking: bool) -> Any:
        m, v = entry.slots
        # Without its slot update, Adagrad's kernel is x -= lr·grad / (√accum + epsilon).
        take_back = run_kernel(
            "ApplyAdagradV2",
            {"var": entry.variable, "accum": v},
            grad=m.read_value(),
            lr=s["rate_back"],
            epsilon=s["epsilon_back"],
            update_slots=False,
            use_locking=use_locking,
        )
        with tf.control_dependencies([take_back]):
            return super().kernel(entry, s, use_locking)

    def formula(self, g: Any, slots: Sequence[Any], s: Scalars) -> tuple[Any, Sequence[Any]]:
        change, new = super().formula(g, slots, s)
        return change + _adaptive(s["rate_back"], slots[0], slots[1], s["epsilon_back"]), new


class PowerSign(Rule):
    slots = ("m",)

    def __init__(self, base: Any, beta: Any, sign_decay: Any) -> None:
        self.base, self.beta, self.sign_decay = base, beta, sign_decay

    def scalars(self, t: Any, dtype: Any) -> Scalars:
        decay = 1.0 if self.sign_decay is None else self.sign_decay(tf.cast(t - 1, tf.int64))
        return {
            "rate": 1.0,
            "beta": rounded(self.beta, dtype),
            "logbase": log(float64(self.base)),
            "sign_decay": float64(decay),
        }

    def kernel(self, entry: Entry, s: Scalars, use_locking: bool) -> Any:
        return run_kernel(
            "ApplyPowerSign",
            {"var": entry.variable, "m": entry.slots[0]},
            grad=entry.gradient,
            lr=s["rate"],
            beta=s["beta"],
            logbase=s["logbase"],
            sign_decay=s["sign_decay"],
            use_locking=use_locking,
        )

    def formula(self, g: Any, slots: Sequence[Any], s: Scalars) -> tuple[Any, Sequence[Any]]:
        m = s["beta"] * slots[0] + (1 - s["beta"]) * g
        scale = tf.exp(s["logbase"] * s["sign_decay"] * tf.sign(g) * tf.sign(m))
        return s["rate"] * scale * g, (m,)


def _moments(g: Any, slots: Sequence[Any], s: Scalars) -> tuple[Any, Any]:
    m, v = slots[:2]
    return m + (g - m) * (1 - s["beta1"]), v + (tf.square(g) - v) * (1 - s["beta2"])


def _adaptive(rate: Any, m: Any, v: Any, epsilon: Any) -> Any:
    return rate * m / (tf.sqrt(v) + epsilon)


def _follow_momentum(updated: list[tuple[Entry, Scalars]], use_locking: bool) -> Any:
    ops = [
        run_kernel(
            "ApplyGradientDescent",
            {"var": entry.variable},
            alpha=s["rate_warming_up"],
            delta=entry.slots[0].read_value(),
            use_locking=use_locking,
        )
        for entry, s in updated
    ]
    return tf.group(ops)
