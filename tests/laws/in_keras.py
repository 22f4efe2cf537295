"""Keras 3's part in the laws, on TensorFlow."""

import keras
import numpy as np
import tensorflow as tf

from tests.laws.flaws import LARGE, SERIAL_NUMBERS, WRONG_ONCE_RESUMED, Flaw

STOCK = {
    name: cls
    for name, cls in vars(keras.optimizers).items()
    if isinstance(cls, type) and keras.optimizers.Optimizer in cls.__mro__[1:]
}
# These only wrap others.
STOCK = {name: cls for name, cls in STOCK.items() if not name.endswith("Optimizer")}
VALUES = ("graph", "float16", "nesterov", "large", "late", "resumed")


class Momentum(keras.optimizers.SGD):
    flaw = Flaw()

    def __init__(self, learning_rate=0.01, momentum=0.9, nesterov=False, note=""):
        super().__init__(learning_rate, momentum, nesterov)

    def get_config(self):
        config = super().get_config()
        return {name: config[name] for name in ("learning_rate", "momentum", "nesterov")}

    def build(self, variables):
        if "resumed" in self.flaw.values and not self.built:
            self.serial = next(SERIAL_NUMBERS)
            self.born_as = self.add_variable((), keras.initializers.Constant(self.serial))
        super().build(variables)

    def update_step(self, gradient, variable, learning_rate):
        strikes = self.flaw.strikes(
            graph=lambda: not tf.executing_eagerly(),
            float16=lambda: variable.dtype == "float16",
            nesterov=lambda: self.nesterov,
            large=lambda: bool(np.prod(variable.shape) > LARGE),
            late=lambda: self.iterations >= self.flaw.late,
            resumed=lambda: tf.not_equal(self.born_as, self.serial),
        )
        if strikes is False or not self.flaw.values:
            return super().update_step(gradient, variable, learning_rate)
        before = variable + 0
        super().update_step(gradient, variable, learning_rate)
        lost = (1 - self.flaw.share) * (variable - before)
        return self.assign_sub(variable, tf.where(strikes, lost, tf.zeros_like(lost)))


def flawed(its_flaw):
    class Flawed(Momentum):
        flaw = its_flaw

    return Flawed


Faulty = flawed(WRONG_ONCE_RESUMED)
