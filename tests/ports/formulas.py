"""The rules in plain TensorFlow ops, in methods small enough to get wrong one at a time."""

import tensorflow as tf

from optconform import reference


def like(scalar, tensor):
    return tf.cast(scalar, tensor.dtype)


class Formula:
    sparse = "dense"

    def direction(self, g, t, *slots):
        """What to subtract at rate 1, and the new slots. `t` is float32, from 1."""
        raise NotImplementedError

    def working_dtype(self, variable):
        return variable.dtype.base_dtype

    def summed(self, g, rows):
        return tf.math.unsorted_segment_sum(g.values, g.indices, rows)

    def named_rows(self, g, rows):
        return tf.math.unsorted_segment_sum(tf.ones_like(g.indices), g.indices, rows) > 0

    def rate_for(self, variable, rate):
        return rate

    def moved(self, x, change):
        return x - change

    def update(self, variable, slots, g, t, rate):
        dtype, named = self.working_dtype(variable), None
        x, *old = (tf.cast(v.read_value(), dtype) for v in (variable, *slots))
        if isinstance(g, tf.IndexedSlices):
            if self.sparse != "dense":
                named = tf.reshape(self.named_rows(g, x.shape[0]), [-1] + [1] * (x.shape.rank - 1))
            g = self.summed(g, x.shape[0])
        direction, *new = self.direction(tf.cast(g, dtype), tf.cast(t, tf.float32), *old)
        moved = self.moved(x, like(self.rate_for(variable, rate), x) * direction)
        if named is not None:
            moved = tf.where(named, moved, x)
            if self.sparse == "lazy":
                new = [tf.where(named, *pair) for pair in zip(new, old)]
        with tf.control_dependencies([moved, *new]):
            pairs = zip((variable, *slots), (moved, *new))
            return tf.group([v.assign(tf.cast(value, v.dtype.base_dtype)) for v, value in pairs])


class Adam(Formula):
    rule = reference.Adam
    fields = ("beta1", "beta2", "epsilon")
    slot_names = ("m", "v")

    def moments(self, g, m, v):
        return self.beta1 * m + (1 - self.beta1) * g, self.beta2 * v + (1 - self.beta2) * g * g

    def corrections(self, t):
        return 1 - self.beta1**t, 1 - self.beta2**t

    def denominator(self, v, c2):
        return tf.sqrt(v / like(c2, v)) + self.epsilon

    def adaptive(self, m, v, t):
        c1, c2 = self.corrections(t)
        return m / like(c1, m) / self.denominator(v, c2)

    def direction(self, g, t, m, v):
        m, v = self.moments(g, m, v)
        return self.adaptive(m, v, t), m, v


class AMSGrad(Adam):
    rule = reference.AMSGrad
    slot_names = ("m", "v", "w")

    def direction(self, g, t, m, v, w):
        m, v = self.moments(g, m, v)
        w = tf.maximum(w, v)
        return self.adaptive(m, w, t), m, v, w


class RAdam(Adam):
    rule = reference.RAdam
    threshold = 5

    def lengths(self, t):
        top, power = 2 / (1 - self.beta2) - 1, self.beta2**t
        return top, top - 2 * t * power / (1 - power)

    def rectifier(self, top, rho):
        return tf.sqrt((rho - 4) * (rho - 2) * top / ((top - 4) * (top - 2) * rho))

    def warming_up(self, m, t):
        return m / like(self.corrections(t)[0], m)

    def direction(self, g, t, m, v):
        adaptive, m, v = super().direction(g, t, m, v)
        top, rho = self.lengths(t)
        rectified = like(self.rectifier(top, rho), m) * adaptive
        return tf.where(rho > self.threshold, rectified, self.warming_up(m, t)), m, v


class Adamirror(Adam):
    rule = reference.Adamirror
    slot_names = ("m", "v", "u")

    def mirrored(self, u, last, t):
        return 2 * u - last

    def direction(self, g, t, m, v, last):
        u, m, v = super().direction(g, t, m, v)
        return self.mirrored(u, last, t), m, v, u


class PowerSign(Formula):
    rule = reference.PowerSign
    fields = ("base", "beta", "sign_decay")
    slot_names = ("m",)

    def decay(self, t):
        return 1.0 if self.sign_decay is None else self.sign_decay(t - 1)

    def agreement(self, g, old, new):
        return tf.sign(g) * tf.sign(new)

    def direction(self, g, t, m):
        new = self.beta * m + (1 - self.beta) * g
        return like(self.base, g) ** (like(self.decay(t), g) * self.agreement(g, m, new)) * g, new
