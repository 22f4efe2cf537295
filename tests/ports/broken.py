"""Bare classes for the command line's tests, most of them broken in some way."""

import ctypes
import os
import time
from pathlib import Path

import tensorflow as tf

from optconform import Implementation, reference

Adam = tf.compat.v1.train.AdamOptimizer


class Terse(Adam):
    def __init__(self, lr=0.001, betas=(0.9, 0.999), eps=1e-8, scale=1.0):
        super().__init__(lr * scale, *betas, eps)


class Forwarding(Adam):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)


class TwoRates(Adam):
    def __init__(self, lr=None, learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8):
        super().__init__(lr or learning_rate, beta1, beta2, epsilon)


class Unbuildable(Adam):
    def __init__(self, learning_rate, beta1, beta2, epsilon):
        raise RuntimeError("no licence key")


class DiesWhenBuilt(Adam):
    def __init__(self, learning_rate, beta1, beta2, epsilon):
        os.abort()


class Shouting(Adam):
    def _resource_apply_dense(self, grad, var):
        raise ValueError("<script>alert(1)</script> [bold red] \x1b[2J \udc80")


class Fragile(Adam):
    """Segfaults in float16, hangs in float64, and aborts on int64 indices."""

    def _resource_apply_dense(self, grad, var):
        if var.dtype == tf.float16:
            ctypes.string_at(0)
        if var.dtype == tf.float64:
            Path("hanging.pid").write_text(str(os.getpid()))
            time.sleep(3600)
        return super()._resource_apply_dense(grad, var)

    def _resource_apply_sparse(self, grad, var, indices):
        if indices.dtype == tf.int64:
            os.abort()
        return super()._resource_apply_sparse(grad, var, indices)


def _stock(h):
    return Adam(h.learning_rate, h.beta1, h.beta2, h.epsilon)


PINNED_WRONGLY = Implementation(reference.Adam, _stock, variants={"epsilon_style": "paper"})
STALE_EXCUSE = Implementation(reference.Adam, _stock, known_failures={"float32": "an old bug"})
MISSPELT = Implementation(reference.Adam, _stock, unsupported={"sprase": "no time"})
NO_OPTIMIZER = Implementation(reference.Adam, lambda h: object())
