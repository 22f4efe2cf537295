"""`tf.keras.optimizers`, of whichever generation comes with this TensorFlow."""

import tensorflow as tf

from ._keras_classes import keras_optimizers

IMPLEMENTATIONS = keras_optimizers(tf.keras.optimizers, "keras")
