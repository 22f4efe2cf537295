"""With weights of two dtypes, Nadam raises, and the legacy class loses accuracy.

Found by: mixed_dtypes
In: nadam
"""

import tensorflow as tf
import tf_keras


def last_weight(module, first_dtype):
    weights = [tf.Variable(tf.zeros(1, dtype)) for dtype in (first_dtype, "float32")]
    optimizer = module.Nadam(1.0)
    try:
        for _ in range(5):
            optimizer.apply_gradients([(tf.ones_like(x), x) for x in weights])
    except tf.errors.InvalidArgumentError:
        return "raises"
    return round(float(weights[1][0]), 5)


modules = tf_keras.optimizers, tf_keras.optimizers.legacy
ends = [(last_weight(module, "float16"), last_weight(module, "float32")) for module in modules]
print("reproduced" if all(mixed != plain for mixed, plain in ends) else "fixed", ends)
