"""Ports whose arithmetic is wrong. Where a cause is given, diagnosis may name that one only."""

import tensorflow as tf

from tests.ports.catalogue import caught_by
from tests.ports.formulas import Adam, Adamirror, AMSGrad, PowerSign, RAdam, like
from tests.ports.frames import V1, Keras2, Keras3, Legacy


@caught_by("dense_updates", "under the square root")
class EpsilonUnderRoot(Adam, V1):
    def denominator(self, v, c2):
        return tf.sqrt(v / like(c2, v) + self.epsilon)


@caught_by("dense_updates", "epsilon is subtracted")
class EpsilonNegated(AMSGrad, Legacy):
    def denominator(self, v, c2):
        return tf.sqrt(v / like(c2, v)) - self.epsilon


@caught_by("dense_updates", "epsilon is ignored")
class EpsilonHardCoded(RAdam, Keras3):
    def denominator(self, v, c2):
        return tf.sqrt(v / like(c2, v)) + 1e-7


@caught_by("dense_updates", "epsilon is a floor")
class EpsilonAsFloor(Adamirror, Keras2):
    def denominator(self, v, c2):
        return tf.maximum(tf.sqrt(v / like(c2, v)), self.epsilon)


@caught_by("sparse_updates", "epsilon_style=hat")
class EpsilonMovesWhenSparse(Adam, Keras3):
    def update(self, variable, slots, g, t, rate):
        self.is_sparse = isinstance(g, tf.IndexedSlices)
        return super().update(variable, slots, g, t, rate)

    def denominator(self, v, c2):
        return tf.sqrt(v / like(c2, v)) + like(self.epsilon / c2 ** (self.is_sparse / 2), v)


@caught_by("dense_updates", "the moments are not debiased")
class NoDebiasing(Adam, Keras2):
    def corrections(self, t):
        return 1.0, 1.0


@caught_by("dense_updates", "second moment is not debiased")
class HalfDebiased(Adamirror, V1):
    def corrections(self, t):
        return super().corrections(t)[0], 1.0


@caught_by("dense_updates", "off by one")
class DebiasedOneStepAhead(AMSGrad, Keras3):
    def corrections(self, t):
        return super().corrections(t + 1)


@caught_by("dense_updates", "never advances")
class DebiasingFrozen(Adam, Legacy):
    def corrections(self, t):
        return super().corrections(1.0)


@caught_by("dense_updates", "written back")
class DebiasingStored(Adam, V1):
    def direction(self, g, t, m, v):
        direction, *moments = super().direction(g, t, m, v)
        return (direction, *(x / like(c, x) for x, c in zip(moments, self.corrections(t))))


@caught_by("dense_updates", "once per variable")
class CountsEachVariable(Adam, V1):
    def _resource_apply_dense(self, grad, var):
        return self.update(var, self.slots_of(var), grad, self.count().assign_add(1), self.rate())

    def _finish(self, update_ops, name_scope):
        return tf.group(update_ops)


@caught_by("dense_updates", "are swapped")
class BetasSwapped(Adam, Keras3):
    def keep(self, kwargs):
        super().keep({**kwargs, "beta1": kwargs["beta2"], "beta2": kwargs["beta1"]})


@caught_by("dense_updates", "not kept")
class KeepsNoState(Adam, Legacy):
    def direction(self, g, t, m, v):
        return super().direction(g, t, m, v)[0], m, v


@caught_by("dense_updates", "constant factor")
class OnePercentTooFar(RAdam, V1):
    def moved(self, x, change):
        return x - 1.01 * change


@caught_by("dense_updates", "wrong sign")
class Climbs(PowerSign, Keras2):
    def moved(self, x, change):
        return x + change


@caught_by("dense_updates", "maximum of the second moment")
class MaximumNotStored(AMSGrad, Keras2):
    def direction(self, g, t, m, v, w):
        return (*super().direction(g, t, m, v, w)[:3], w)


@caught_by("sparse_updates", "maximum of the second moment")
class NoMaximumWhenSparse(AMSGrad, Legacy):
    def update(self, variable, slots, g, t, rate):
        if isinstance(g, tf.IndexedSlices):
            slots[2].assign(tf.zeros_like(slots[2]))
        return super().update(variable, slots, g, t, rate)


@caught_by("dense_updates", "lacks its square root")
class RectifierSquared(RAdam, Legacy):
    def rectifier(self, top, rho):
        return super().rectifier(top, rho) ** 2


@caught_by("dense_updates", "an unlisted fault")
class RectifierMisprinted(RAdam, Keras2):
    def rectifier(self, top, rho):
        return tf.sqrt((rho - 4) * (rho - 2) * rho / ((top - 4) * (top - 2) * top))


@caught_by("dense_updates", "starts late")
class ThresholdSix(RAdam, Keras3):
    threshold = 6


@caught_by("dense_updates", "warm-up steps")
class BiasedWarmUp(RAdam, V1):
    def warming_up(self, m, t):
        return m


@caught_by("dense_updates", "lacks its factor 2")
class NoFactorTwo(Adamirror, V1):
    def mirrored(self, u, last, t):
        return u - last


@caught_by("dense_updates", "an unlisted fault")
class PreviousGoesStale(Adamirror, Keras3):
    def direction(self, g, t, m, v, last):
        direction, m, v, u = super().direction(g, t, m, v, last)
        return direction, m, v, tf.where(tf.equal(t, 1), u, last)


@caught_by("dense_updates", "before its update")
class SignOfOldAverage(PowerSign, V1):
    def agreement(self, g, old, new):
        return tf.sign(g) * tf.sign(old)


@caught_by("dense_updates", "base is ignored")
class BaseAlwaysE(PowerSign, Legacy):
    def keep(self, kwargs):
        super().keep({**kwargs, "base": 2.718281828})


@caught_by("cancelling_gradients", "sign of zero")
class ZeroIsPositive(PowerSign, Keras3):
    def agreement(self, g, old, new):
        return tf.sign(g) * (2 * like(new >= 0, g) - 1)


@caught_by("scheduled_hyperparameters", "one step ahead")
class SignDecayAhead(PowerSign, V1):
    def decay(self, t):
        return super().decay(t + 1)


@caught_by("repeated_indices", "sum of squares")
class SquaresBeforeSumming(RAdam, Legacy):
    def update(self, variable, slots, g, t, rate):
        sparse = isinstance(g, tf.IndexedSlices)
        squares = tf.IndexedSlices(g.values**2, g.indices) if sparse else g**2
        self.__dict__["squares"] = self.summed(squares, variable.shape[0]) if sparse else squares
        return super().update(variable, slots, g, t, rate)

    def moments(self, g, m, v):
        return super().moments(g, m, v)[0], self.beta2 * v + (1 - self.beta2) * self.squares


@caught_by("repeated_indices", "averaged")
class RepeatsAveraged(PowerSign, Keras3):
    def summed(self, g, rows):
        return tf.math.unsorted_segment_mean(g.values, g.indices, rows)


@caught_by("repeated_indices", "only the last counts")
class LastRepeatWins(Adamirror, Legacy):
    def summed(self, g, rows):
        zeros = tf.zeros([rows, *g.values.shape[1:]], g.values.dtype)
        return tf.tensor_scatter_nd_update(zeros, g.indices[:, None], g.values)


@caught_by("repeated_indices", "an unlisted fault")
class RepeatsAppliedOneByOne(Adam, V1):
    sparse = "lazy"

    def _resource_apply_sparse_duplicate_indices(self, grad, var, indices):
        if not tf.executing_eagerly():
            return super()._resource_apply_sparse_duplicate_indices(grad, var, indices)
        for i in range(len(indices)):
            self._resource_apply_dense(tf.IndexedSlices(grad[i : i + 1], indices[i : i + 1]), var)
        return tf.no_op()
