"""If the first weight is float16, float32 weights get steps of only float16's accuracy.

That holds for Nadam, and on PyTorch for Adam.

Found by: mixed_dtypes
In: nadam, adam, amsgrad, adamw
"""

import keras
import numpy as np

# On PyTorch all of the Adam family does so.
NAME = "Adam" if keras.backend.backend() == "torch" else "Nadam"


def last_weight(first_dtype):
    weights = [keras.Variable(np.zeros(1), dtype=dtype) for dtype in (first_dtype, "float32")]
    optimizer = getattr(keras.optimizers, NAME)(1.0)
    optimizer.apply_gradients([(keras.ops.ones_like(x), x) for x in weights])
    return float(weights[1].numpy()[0])


mixed, plain = last_weight("float16"), last_weight("float32")
is_wrong = abs(mixed / plain - 1) > 1e-5
print("reproduced" if is_wrong else "fixed", f"(after float16: {mixed}, otherwise: {plain})")
