"""Bare classes for the command line's tests, most of them broken in some way."""

import tensorflow as tf

from optconform import Implementation, reference

Adam = tf.compat.v1.train.AdamOptimizer


class Terse(Adam):
    def __init__(self, lr=0.001, betas=(0.9, 0.999), eps=1e-8, scale=1.0):
        super().__init__(lr * scale, *betas, eps)


class TooFarAdam(Adam):
    def __init__(self, lr=0.001, betas=(0.9, 0.999), eps=1e-8):
        super().__init__(lr * 1.5, *betas, eps)


class Forwarding(Adam):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)


class TwoRates(Adam):
    def __init__(self, lr=None, learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8):
        super().__init__(lr or learning_rate, beta1, beta2, epsilon)


class Unbuildable(Adam):
    def __init__(self, learning_rate, beta1, beta2, epsilon):
        raise RuntimeError("no licence key")


def _stock(h):
    return Adam(h.learning_rate, h.beta1, h.beta2, h.epsilon)


PINNED_WRONGLY = Implementation(reference.Adam, _stock, variants={"epsilon_style": "paper"})
STALE_EXCUSE = Implementation(reference.Adam, _stock, known_failures={"float32": "an old bug"})
MISSPELT = Implementation(reference.Adam, _stock, unsupported={"sprase": "no time"})
NO_OPTIMIZER = Implementation(reference.Adam, lambda h: object())
