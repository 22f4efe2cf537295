"""Both proximal optimizers raise in float64 and float16, and Adagrad's at a learning rate of 0.

Found by: dense_updates, sparse_updates, each_hyperparameter
In: proximaladagrad, proximalgradientdescent
"""

import tensorflow.compat.v1 as tf


def raises(optimizer, dtype, is_sparse=False, use_resource=True):
    with tf.Graph().as_default(), tf.Session() as session:
        x, gradient = tf.Variable([1.0], dtype=dtype, use_resource=use_resource), tf.ones(1, dtype)
        try:
            given = tf.IndexedSlices(gradient, tf.constant([0])) if is_sparse else gradient
            step = optimizer.apply_gradients([(given, x)])
            session.run(tf.global_variables_initializer())
            session.run(step)
        except (TypeError, tf.errors.InvalidArgumentError):
            return True
    return False


found = [raises(tf.train.ProximalAdagradOptimizer(0.0), tf.float32)]
for make in (tf.train.ProximalAdagradOptimizer, tf.train.ProximalGradientDescentOptimizer):
    found += [not raises(make(0.1), tf.float32), raises(make(0.1), tf.float64)]
    found += [raises(make(0.1), tf.float16, is_sparse) for is_sparse in (False, True)]
    found += [raises(make(0.1), tf.float64, is_sparse=True, use_resource=False)]
print("reproduced" if all(found) else "fixed", found)
