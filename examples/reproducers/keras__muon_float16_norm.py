"""Keras's Muon does not move a float16 matrix whose gradient has a norm in the hundreds.

The sum of its squares overflows, and the step is divided by that.

Found by: sizes_in_other_dtypes, vector_blocks, large_matrix_in_16_bits, combinations
In: muon
"""

import keras


def moved(dtype):
    x = keras.Variable(keras.ops.zeros((128, 128), dtype), dtype=dtype)
    gradient = keras.ops.cast(keras.random.normal((128, 128), stddev=2, seed=0), dtype)
    keras.optimizers.Muon(0.1).apply([gradient], [x])
    return float(abs(x.numpy()).max())


steps = {dtype: moved(dtype) for dtype in ("float32", "float16")}
print("reproduced" if steps["float32"] and not steps["float16"] else "fixed", steps)
