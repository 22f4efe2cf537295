"""The legacy Nadam refuses a schedule, and ignores the argument `decay`.

Found by: legacy_decay, changing_rate
In: nadam
Documented: Its docstring allows a tensor or a number as the rate, and does not list `decay`.
"""

import tensorflow as tf
import tf_keras


def weight(**arguments):
    x = tf.Variable(0.0)
    try:
        optimizer = tf_keras.optimizers.legacy.Nadam(**arguments)
    except ValueError:
        return "refused"
    for _ in range(3):
        optimizer.apply_gradients([(tf.ones(()), x)])
    return float(x)


schedule = tf_keras.optimizers.schedules.InverseTimeDecay(0.001, 1, 0.5)
ends = weight(), weight(decay=0.5), weight(learning_rate=schedule)
print("reproduced" if ends[1:] == (ends[0], "refused") else "fixed", ends)
