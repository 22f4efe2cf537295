"""Keras's Adafactor raises on a sparse gradient without rows, once a second moment has underflowed.

Found by: extreme_gradients
In: adafactor
"""

import keras
import tensorflow as tf

x = keras.Variable(tf.ones((2, 2)))
optimizer = keras.optimizers.Adafactor()
# The other row and column have only epsilon, and the product of their factors is 0 in float32.
optimizer.apply([tf.IndexedSlices(tf.constant([[1.0, 0.0]]), tf.constant([0]), tf.shape(x))], [x])
try:
    optimizer.apply([tf.IndexedSlices(tf.zeros((0, 2)), tf.zeros(0, "int32"), tf.shape(x))], [x])
    print("fixed")
except tf.errors.InvalidArgumentError as error:
    print(f"reproduced ({error.message.rpartition('}} ')[2]})")
