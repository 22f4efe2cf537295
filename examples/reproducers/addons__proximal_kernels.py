"""ProximalAdagrad raises on float16 variables, and on sparse gradients at a learning rate of 0.

Found by: dense_updates, each_hyperparameter
In: proximaladagrad
"""

import tensorflow as tf
from tensorflow_addons.optimizers import ProximalAdagrad


def raises(rate, gradient):
    x = tf.Variable([1.0], dtype=gradient.dtype)
    try:
        ProximalAdagrad(rate).apply_gradients([(gradient, x)])
    except (tf.errors.InvalidArgumentError, tf.errors.NotFoundError):
        return True
    return False


rows = tf.IndexedSlices(tf.ones(1), tf.constant([0]))
found = [not raises(0.1, rows), raises(0.0, rows), not raises(0.1, tf.ones(1))]
found += [raises(0.1, tf.ones(1, tf.float16))]
print("reproduced" if all(found) else "fixed", found)
