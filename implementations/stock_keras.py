"""`tf.keras.optimizers`, of whichever generation comes with this TensorFlow."""

import tensorflow as tf

from ._stock import namesakes

IMPLEMENTATIONS = namesakes(tf.keras.optimizers, "keras")
