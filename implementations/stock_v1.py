"""TensorFlow's own `tf.compat.v1.train.AdamOptimizer`."""

import tensorflow as tf

from optconform import Implementation, reference

IMPLEMENTATIONS = [
    Implementation(
        reference.Adam,
        lambda h: tf.compat.v1.train.AdamOptimizer(h.learning_rate, h.beta1, h.beta2, h.epsilon),
    )
]
