"""The part of TensorFlow's v1 API in the laws."""

import functools

import tensorflow as tf

from tests.laws.flaws import LARGE, SERIAL_NUMBERS, WRONG_ONCE_RESUMED, Flaw

_train = tf.compat.v1.train

STOCK = {
    name: cls
    for name, cls in vars(_train).items()
    if isinstance(cls, type) and _train.Optimizer in cls.__mro__[1:]
}
# It only wraps another.
del STOCK["SyncReplicasOptimizer"]
STOCK["MomentumOptimizer"] = functools.partial(_train.MomentumOptimizer, momentum=0.9)
VALUES = ("graph", "float16", "nesterov", "large", "late", "resumed")


def _struck(name):
    """The stock kernel multiplies the whole step by the learning rate, so that is what changes."""

    def apply(self, gradient, variable, *indices):
        strikes = self.flaw.strikes(
            graph=lambda: not tf.executing_eagerly(),
            float16=lambda: variable.dtype.base_dtype == tf.float16,
            nesterov=lambda: self._use_nesterov,
            large=lambda: (variable.shape.num_elements() or 0) > LARGE,
            late=lambda: self._kept("count") >= self.flaw.late,
            resumed=lambda: tf.not_equal(self._kept("born_as"), self.serial),
        )
        rate = self._learning_rate_tensor
        if strikes is not False and self.flaw.values:
            self._learning_rate_tensor = tf.where(strikes, self.flaw.share * rate, rate)
        try:
            return getattr(_train.MomentumOptimizer, name)(self, gradient, variable, *indices)
        finally:
            self._learning_rate_tensor = rate

    return apply


class Momentum(_train.MomentumOptimizer):
    flaw = Flaw()

    def __init__(self, learning_rate=0.01, momentum=0.9, nesterov=False, note=""):
        super().__init__(learning_rate, momentum, use_nesterov=nesterov)
        self.serial = next(SERIAL_NUMBERS) if "resumed" in self.flaw.values else 0

    def _create_slots(self, variables):
        super()._create_slots(variables)
        first = min(variables, key=lambda variable: variable.name)
        for name, start in (("count", 0), ("born_as", self.serial)):
            self._create_non_slot_variable(start, name, first)

    def _kept(self, name):
        with tf.init_scope():
            graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
            return self._get_non_slot_variable(name, graph)

    def _finish(self, updates, name):
        with tf.control_dependencies(updates):
            return tf.group(self._kept("count").assign_add(1), name=name)

    _apply_dense = _struck("_apply_dense")
    _apply_sparse = _struck("_apply_sparse")
    _resource_apply_dense = _struck("_resource_apply_dense")
    _resource_apply_sparse = _struck("_resource_apply_sparse")


def flawed(its_flaw):
    class Flawed(Momentum):
        flaw = its_flaw

    return Flawed


Faulty = flawed(WRONG_ONCE_RESUMED)
