"""Keras 3's Adam, and so AMSGrad and AdamW, square repeated rows before they sum them.

Found by: repeated_indices
"""

import keras
import tensorflow as tf


def step(gradient):
    x = tf.Variable([[0.0]])
    keras.optimizers.Adam(0.1).apply_gradients([(gradient, x)])
    return round(float(x[0, 0]), 4)


twice = step(tf.IndexedSlices(tf.constant([[0.1], [0.1]]), tf.constant([0, 0]), [1, 1]))
summed = step(tf.constant([[0.2]]))
print("reproduced" if twice != summed else "mended", f"(two rows: {twice}, their sum: {summed})")
