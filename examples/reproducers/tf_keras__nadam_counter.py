"""In a `tf.function` or after a load, Nadam's product advances once for each variable.

Found by: dense_updates, counters_advance_once_a_step, checkpoint_resume, event_pairs,
mirrored_strategy, mirrored_schedule
In: nadam
"""

import tensorflow as tf
import tf_keras


def first_weight(count):
    weights = [tf.Variable(0.0) for _ in range(count)]
    optimizer = tf_keras.optimizers.Nadam(1.0)
    optimizer.build(weights)
    step = tf.function(lambda: optimizer.apply_gradients([(tf.ones(()), x) for x in weights]))
    for _ in range(3):
        step()
    return round(float(weights[0]), 4)


alone, among_others = first_weight(1), first_weight(3)
print("reproduced" if alone != among_others else "fixed", f"({alone} alone, else {among_others})")
