"""`tf.keras.optimizers`, of whichever generation comes with this TensorFlow."""

import tensorflow as tf

from optconform.implementations._keras_style import keras_optimizers

IMPLEMENTATIONS = keras_optimizers(tf.keras.optimizers, "keras")
