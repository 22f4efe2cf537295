"""The v1 API's Adam alone. The oldest and the newest environment have all of its rules."""

import tensorflow as tf

from optconform import Implementation, reference

PORTS = [Implementation.from_class(tf.compat.v1.train.AdamOptimizer, reference.Adam, name="v1")]
