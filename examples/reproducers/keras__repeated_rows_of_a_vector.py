"""Keras 3's Ftrl, schedule-free AdamW and Muon's AdamW square repeated rows before they sum them.

Found by: repeated_indices
In: ftrl, schedulefreeadamw
"""

import keras
import tensorflow as tf


def step(name, rows, indices):
    x = keras.Variable([1.0, 1.0])
    gradient = tf.IndexedSlices(tf.constant(rows), tf.constant(indices), tf.constant([2]))
    getattr(keras.optimizers, name)(0.1).apply([gradient], [x])
    return round(float(x.numpy()[0]) - 1, 6)


steps = {
    name: (step(name, [1.0, 1.0], [0, 0]), step(name, [2.0], [0]))
    for name in ["Ftrl", "Muon", "ScheduleFreeAdamW"]
}
is_wrong = all(abs(twice / summed - 1) > 0.01 for twice, summed in steps.values())
print("reproduced" if is_wrong else "fixed", f"(two rows and their sum: {steps})")
