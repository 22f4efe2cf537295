"""TensorFlow's own `tf.compat.v1.train.AdamOptimizer`."""

import tensorflow as tf

from optconform import Implementation, reference

IMPLEMENTATIONS = [Implementation.from_class(tf.compat.v1.train.AdamOptimizer, reference.Adam)]
