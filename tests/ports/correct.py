"""Right answers, each reached in another way."""

import tensorflow as tf

from tests.ports.catalogue import found_as
from tests.ports.formulas import Adam, Adamirror, AMSGrad, PowerSign, RAdam, like
from tests.ports.frames import V1, Keras2, Keras3, Legacy


@found_as(epsilon_style="paper", sparse="dense")
class Textbook(Adam, V1):
    pass


@found_as(epsilon_style="paper", sparse="lazy")
class InterpolatedMoments(Adam, Legacy):
    sparse = "lazy"

    def moments(self, g, m, v):
        return m + (g - m) * (1 - self.beta1), v + (tf.square(g) - v) * (1 - self.beta2)


@found_as(epsilon_style="hat", sparse="hybrid")
class FoldedScalars(Adam, Keras2):
    sparse = "hybrid"

    def adaptive(self, m, v, t):
        c1, c2 = self.corrections(t)
        return m * like(tf.sqrt(c2) / c1, m) / (tf.sqrt(v) + self.epsilon)


@found_as(epsilon_style="paper", maximum="raw")
class Reciprocals(AMSGrad, Keras3):
    def adaptive(self, m, v, t):
        c1, c2 = (like(1 - tf.exp(t * tf.math.log(b)), m) for b in (self.beta1, self.beta2))
        root = tf.sqrt(v) * tf.math.rsqrt(c2)
        return m * tf.math.reciprocal(c1) * tf.math.reciprocal(root + self.epsilon)


@found_as(maximum="debiased")
class DebiasedMaximum(AMSGrad, Legacy):
    def direction(self, g, t, m, v, w):
        m, v = self.moments(g, m, v)
        c1, c2 = (like(c, m) for c in self.corrections(t))
        w = tf.maximum(w, v / c2)
        return m / c1 / (tf.sqrt(w) + self.epsilon), m, v, w


@found_as(maximum="uncorrected")
class UncorrectedMaximum(AMSGrad, V1):
    def corrections(self, t):
        return 1.0, 1.0


@found_as(threshold=5, warm_up="momentum")
class Float32Intermediates(RAdam, Keras3):
    def working_dtype(self, variable):
        return tf.float64 if variable.dtype == tf.float64 else tf.float32


@found_as(epsilon_style="hat", threshold=4, warm_up="hold")
class HoldsUntilFour(RAdam, Keras2):
    threshold = 4

    def denominator(self, v, c2):
        return (tf.sqrt(v) + self.epsilon) / like(tf.sqrt(c2), v)

    def warming_up(self, m, t):
        return tf.zeros_like(m)


@found_as(previous="rescaled", first_step="zero")
class RescaledPrevious(Adamirror, V1):
    slot_names = ("m", "v")

    def direction(self, g, t, m, v):
        new = self.moments(g, m, v)
        return (2 * self.adaptive(*new, t) - self.adaptive(m, v, t), *new)


@found_as(previous="own", first_step="repeat", sparse="lazy")
class RepeatedFirstStep(Adamirror, Legacy):
    sparse = "lazy"

    def mirrored(self, u, last, t):
        return u + (u - tf.where(tf.equal(t, 1), u, last))


# A zero gradient moves no weight here, so "hybrid" is the same as "dense".
@found_as(sparse="dense")
class PowerSignByExponential(PowerSign, Keras3):
    sparse = "hybrid"

    def direction(self, g, t, m):
        m = m + (g - m) * (1 - self.beta)
        exponent = like(tf.math.log(self.base) * self.decay(t), g) * tf.sign(m) * tf.sign(g)
        return g * tf.exp(exponent), m


@found_as(step_count="per_variable")
class CountsPerVariable(Adam, V1):
    def _create_slots(self, var_list):
        super()._create_slots(var_list)
        for variable in var_list:
            self._get_or_make_slot(variable, tf.constant(0.0), "steps", "port")

    def _get_or_make_slot_with_initializer(
        self, var, initializer, shape, dtype, slot_name, op_name
    ):
        # A restore before the first step would give the count its variable's shape, and raise.
        if slot_name == "steps":
            shape, dtype = tf.TensorShape([]), tf.float32
        make = super()._get_or_make_slot_with_initializer
        return make(var, initializer, shape, dtype, slot_name, op_name)

    def _resource_apply_dense(self, grad, var):
        steps = self.get_slot(var, "steps")
        update = self.update(var, self.slots_of(var), grad, steps + 1, self.rate())
        with tf.control_dependencies([update]):
            return tf.group(steps.assign_add(1))


@found_as(threshold=5, warm_up="hold", sparse="lazy")
class HoldsUntilFive(RAdam, V1):
    sparse = "lazy"

    def warming_up(self, m, t):
        return tf.zeros_like(m)
