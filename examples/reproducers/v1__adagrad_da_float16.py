"""AdagradDA has no kernel for float16 variables.

Found by: dense_updates, mixed_dtypes
In: adagradda
"""

import tensorflow.compat.v1 as tf


def raises(dtype):
    with tf.Graph().as_default(), tf.Session() as session:
        x, count = tf.Variable([1.0], dtype=dtype), tf.train.create_global_step()
        step = tf.train.AdagradDAOptimizer(0.1, count).apply_gradients([(tf.ones(1, dtype), x)])
        try:
            session.run(tf.global_variables_initializer())
            session.run(step)
        except tf.errors.InvalidArgumentError:
            return True
    return False


print("reproduced" if raises(tf.float16) and not raises(tf.float32) else "fixed")
