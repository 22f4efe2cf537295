"""Ports on plain arrays. They need no framework, which keeps the tests of commands quick."""

import ctypes
import os
import time
from pathlib import Path

import numpy as np


class Adam:
    def __init__(self, lr=0.001, betas=(0.9, 0.999), eps=1e-8):
        self.lr, self.betas, self.eps, self.t, self.m, self.v = lr, betas, eps, 0, {}, {}

    def step(self, weights, gradients):
        self.t += 1
        return [
            x - self.change(i, np.float64(g)) for i, (x, g) in enumerate(zip(weights, gradients))
        ]

    def change(self, i, g):
        (beta1, beta2), t = self.betas, self.t
        m = self.m[i] = beta1 * self.m.get(i, 0) + (1 - beta1) * g
        v = self.v[i] = beta2 * self.v.get(i, 0) + (1 - beta2) * g * g
        return self.lr * m / (1 - beta1**t) / self.root(v, 1 - beta2**t)

    def root(self, v, correction):
        return np.sqrt(v / correction) + self.eps

    def save(self):
        return self.t, self.m, self.v

    def load(self, state):
        self.t, self.m, self.v = state


class HatAdam(Adam):
    def root(self, v, correction):
        return (np.sqrt(v) + self.eps) / np.sqrt(correction)


class ScaledAdam(Adam):
    def __init__(self, lr=0.001, betas=(0.9, 0.999), eps=1e-8, scale=1.0):
        super().__init__(lr * scale, betas, eps)


class TooFarAdam(Adam):
    def change(self, i, g):
        return 1.5 * super().change(i, g)


class UphillAdam(Adam):
    def change(self, i, g):
        return -super().change(i, g)


class ForgetfulAdam(Adam):
    def load(self, state):
        _, self.m, self.v = state


class SinglePrecisionAdam(Adam):
    def step(self, weights, gradients):
        if any(x.dtype != np.float32 for x in weights):
            raise TypeError("the kernel takes only floats")
        return super().step(weights, gradients)


def descent(learning_rate):
    return lambda weights, gradients: [x - learning_rate * g for x, g in zip(weights, gradients)]


class Cubic:
    """It fits no rule."""

    def __init__(self, lr=0.1, power=3):
        self.lr, self.power = lr, power

    def __call__(self, weights, gradients):
        return [x - self.lr * g**self.power for x, g in zip(weights, gradients)]


class Wrapper(Adam):
    def __init__(self, inner, lr=0.1):
        super().__init__(lr)


class Unbuildable(Adam):
    def __init__(self, learning_rate, beta1, beta2, epsilon):
        raise RuntimeError("no licence key")


class DiesWhenBuilt(Adam):
    def __init__(self, learning_rate, beta1, beta2, epsilon):
        os.abort()


class Shouting(Adam):
    def step(self, weights, gradients):
        if vars(self).get("has_stepped"):
            raise ValueError("<script>alert(1)</script> [bold red] \x1b[2J \udc80")
        self.has_stepped = True
        return super().step(weights, gradients)


class SlowOnLongLists(Adam):
    """Takes its time over its first step on a long list of variables, as a compiler does."""

    seconds = 3

    def step(self, weights, gradients):
        if len(weights) > 200 and not self.t:
            time.sleep(self.seconds)
        return super().step(weights, gradients)


class HangsOnLongLists(SlowOnLongLists):
    seconds = 3600


class Fragile(Adam):
    """Segfaults in float16, hangs in float64, and aborts on a long list of variables."""

    def step(self, weights, gradients):
        if weights[0].dtype == np.float16:
            ctypes.string_at(0)
        if weights[0].dtype == np.float64:
            Path("hanging.pid").write_text(str(os.getpid()))
            time.sleep(3600)
        if len(weights) > 200:
            os.abort()
        return super().step(weights, gradients)
