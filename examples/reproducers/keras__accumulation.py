"""With gradient_accumulation_steps, Keras 3.3 debiases and decays as if each call were a step.

Found by: each_option, combinations
"""

import keras
import tensorflow as tf


def after(calls):
    x = keras.Variable([0.0])
    optimizer = keras.optimizers.Adam(1.0, gradient_accumulation_steps=calls if calls > 1 else None)
    for _ in range(calls):
        optimizer.apply([tf.ones(1)], [x])
    return round(float(x[0]), 3)


two, one = after(2), after(1)
print("reproduced" if two != one else "fixed", f"(two equal gradients: {two}, one of them: {one})")
