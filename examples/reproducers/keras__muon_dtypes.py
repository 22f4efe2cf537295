"""On TensorFlow, Keras's Muon raises on float64 weights.

Found by: dense_updates
In: muon
"""

import keras
import tensorflow as tf


def raises(dtype):
    x = keras.Variable(tf.ones((2, 2), dtype), dtype=dtype)
    try:
        keras.optimizers.Muon().apply([tf.ones_like(x)], [x])
    except tf.errors.InvalidArgumentError:
        return True
    return False


found = {dtype: raises(dtype) for dtype in ("float32", "float64")}
print("reproduced" if found["float64"] else "fixed", f"(raises: {found})")
