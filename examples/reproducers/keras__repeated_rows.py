"""Keras 3 squares a sparse gradient's repeated rows, or takes their sizes, before it sums them.

Found by: repeated_indices
In: adam, amsgrad, adamw, rmsprop, adagrad, adadelta, adamax, nadam, lamb, adafactor
"""

import keras
import tensorflow as tf

NAMES = ["Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "Nadam", "Lamb", "Adafactor"]


def step(name, rows, indices):
    x = keras.Variable([[1.0], [1.0]])
    gradient = tf.IndexedSlices(tf.constant(rows), tf.constant(indices), tf.constant([2, 1]))
    getattr(keras.optimizers, name)(0.1).apply([gradient], [x])
    return round(float(x.numpy()[0, 0]) - 1, 6)


steps = {
    name: (step(name, [[0.3], [-0.1], [0.2]], [0, 0, 1]), step(name, [[0.2], [0.2]], [0, 1]))
    for name in NAMES
    if hasattr(keras.optimizers, name)
}
is_wrong = all(abs(twice / summed - 1) > 0.01 for twice, summed in steps.values())
print("reproduced" if is_wrong else "fixed", f"(two rows and their sum: {steps})")
