"""Ports that are right on most gradients and variables."""

import tensorflow as tf

from tests.ports.catalogue import caught_by
from tests.ports.formulas import Adam, Adamirror, AMSGrad, PowerSign, RAdam, like
from tests.ports.frames import V1, Keras2, Keras3, Legacy


@caught_by("free_running_weights")
class DecaysWeights(Adam, Keras2):
    def moved(self, x, change):
        return 0.9999 * x - change


@caught_by("default_settings")
class EpsilonHasAMinimum(Adam, Legacy):
    def denominator(self, v, c2):
        return tf.sqrt(v / like(c2, v)) + max(self.epsilon, 1e-7)


@caught_by("extreme_gradients")
class ClipsGradients(AMSGrad, V1):
    def moments(self, g, m, v):
        return super().moments(tf.clip_by_value(g, -1e4, 1e4), m, v)


@caught_by("extreme_gradients")
class SignOfAProduct(PowerSign, Legacy):
    def agreement(self, g, old, new):
        return tf.sign(g * new)


@caught_by("zero_gradients")
class SkipsZeroGradients(Adamirror, Keras3):
    def direction(self, g, t, *old):
        pairs = zip(super().direction(g, t, *old), (0 * g, *old))
        return [tf.where(tf.reduce_any(g != 0), *pair) for pair in pairs]


@caught_by("bfloat16")
class MistakesBfloat16(Adam, V1):
    def rate_for(self, variable, rate):
        return rate if variable.dtype.base_dtype != tf.bfloat16 else rate / 2


@caught_by("xla")
class LosesEpsilonUnderXla(Adam, Legacy):
    def denominator(self, v, c2):
        compiled = not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context()
        return tf.sqrt(v / like(c2, v)) + (1e-7 if compiled else self.epsilon)


@caught_by("sparse_updates")
class AssumesSortedIndices(Adam, V1):
    def summed(self, g, rows):
        return super().summed(tf.IndexedSlices(g.values, tf.sort(g.indices)), rows)


@caught_by("sparse_updates")
class AssumesEveryRow(RAdam, Legacy):
    def summed(self, g, rows):
        return tf.gather(g.values, tf.math.invert_permutation(g.indices))


@caught_by("sparse_updates")
class ReturnsEarlyOnNoRows(AMSGrad, Keras3):
    def update(self, variable, slots, g, t, rate):
        rows = tf.size(g.indices) if isinstance(g, tf.IndexedSlices) else 1
        return super().update(variable, slots, g, t, rate * like(rows > 0, tf.constant(0.0)))


@caught_by("sparse_updates")
class LazyByValue(Adam, Keras2):
    """Takes a row of zeros for a row that was not named."""

    sparse = "lazy"

    def named_rows(self, g, rows):
        return tf.reduce_any(tf.reshape(self.summed(g, rows), [rows, -1]) != 0, axis=1)


@caught_by("sparse_updates")
class SparseRateLostOnRefVariables(PowerSign, V1):
    def _apply_sparse_duplicate_indices(self, grad, var):
        return self.update(var, self.slots_of(var), grad, self.step(), 0.1)


@caught_by("repeated_indices")
class MergesOnlyPairs(Adam, Legacy):
    def summed(self, g, rows):
        same = tf.cast(tf.equal(g.indices[:, None], g.indices), tf.int32)
        kept = tf.reduce_sum(tf.linalg.band_part(same, -1, 0), axis=1) <= 2
        return super().summed(tf.IndexedSlices(g.values[kept], g.indices[kept]), rows)


@caught_by("many_repeated_indices")
class MergesOnlyShortLists(AMSGrad, V1):
    def summed(self, g, rows):
        means = tf.math.unsorted_segment_mean(g.values, g.indices, rows)
        return tf.where(tf.size(g.indices) > 1000, means, super().summed(g, rows))


@caught_by("index_types")
class Int32Only(Adamirror, Keras3):
    def summed(self, g, rows):
        indices = g.indices + tf.constant(0, tf.int32)
        return super().summed(tf.IndexedSlices(g.values, indices), rows)


@caught_by("dense_and_sparse_together")
class SlotsPerPath(Adam, V1):
    slot_names = ("m", "v", "sparse_m", "sparse_v")

    def update(self, variable, slots, g, t, rate):
        own = slots[2:] if isinstance(g, tf.IndexedSlices) else slots[:2]
        return super().update(variable, own, g, t, rate)


@caught_by("sizes_and_ranks")
class DropsTheVectorTail(Adam, Keras3):
    def moved(self, x, change):
        size = tf.size(x)
        done = tf.range(size) < tf.where(size > 64, size - size % 8, size)
        return x - change * tf.reshape(like(done, x), x.shape)


@caught_by("sizes_and_ranks")
class NeedsARank(RAdam, V1):
    def moved(self, x, change):
        return x - change[:]


@caught_by("sizes_and_ranks")
class SkipsHighRanks(PowerSign, Keras2):
    def moved(self, x, change):
        return x - change if x.shape.rank <= 5 else x


@caught_by("large_variables")
class MissesTheEdgeOfAChunk(Adam, Legacy):
    def moved(self, x, change):
        return x - change * tf.reshape(like(tf.range(tf.size(x)) != 2**19, x), x.shape)


@caught_by("large_variables")
class SixteenBitIndices(Adam, Keras3):
    def summed(self, g, rows):
        return super().summed(tf.IndexedSlices(g.values, g.indices % 2**16), rows)


@caught_by("many_variables")
class TakesAHundredVariables(AMSGrad, Legacy):
    def apply_gradients(self, pairs, *args, **kwargs):
        return super().apply_gradients(list(pairs)[:100], *args, **kwargs)


@caught_by("mixed_dtypes")
class CountsEachDtype(Adam, V1):
    def apply_gradients(self, pairs, **kwargs):
        pairs = list(pairs)
        self.dtypes = len({variable.dtype for _, variable in pairs})
        return super().apply_gradients(pairs, **kwargs)

    def step(self):
        return self.count() * self.dtypes + 1


@caught_by("missing_gradients")
class NoneShiftsTheRest(Adam, Legacy):
    def apply_gradients(self, pairs, *args, **kwargs):
        gradients, variables = zip(*pairs)
        present = [g for g in gradients if g is not None]
        return super().apply_gradients(list(zip(present, variables)), *args, **kwargs)


@caught_by("missing_gradients")
class NoneIsZero(RAdam, Keras3):
    def apply(self, grads, variables):
        filled = [tf.zeros(v.shape) if g is None else g for g, v in zip(grads, variables)]
        return super().apply(filled, variables)


@caught_by("other_variables_are_left_alone")
class ShrinksBystanders(Adam, Keras3):
    def apply(self, grads, variables):
        for other in self._trainable_variables:
            if not any(other is variable for variable in variables):
                other.assign(other * 0.999)
        return super().apply(grads, variables)


@caught_by("sizes_in_other_dtypes")
class LongFloat16Vectors(Adam, Keras3):
    def rate_for(self, variable, rate):
        is_long = variable.dtype == tf.float16 and variable.shape.num_elements() > 4096
        return rate * (1.25 if is_long else 1)


@caught_by("sizes_and_ranks")
class ScalarsInAFunction(Adam, Legacy):
    def rate_for(self, variable, rate):
        return rate if tf.executing_eagerly() or variable.shape.rank else 0.0


@caught_by("large_weights")
class WeightsClipped(Adam, Keras3):
    def moved(self, x, change):
        return tf.clip_by_value(x - change, -1000, 1000)
