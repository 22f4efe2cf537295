"""LazyAdam accepts amsgrad=True, and ignores it for sparse gradients.

Found by: each_option
In: adam
Documented: Its docstring says that the argument can only be False.
"""

import tensorflow as tf
from tensorflow_addons.optimizers import LazyAdam


def after_two_steps(as_gradient):
    x, optimizer = tf.Variable([0.0]), LazyAdam(1.0, beta_2=0.5, amsgrad=True)
    for value in (1.0, 0.0):
        optimizer.apply_gradients([(as_gradient(tf.constant([value])), x)])
    return round(float(x[0]), 3)


sparse = after_two_steps(lambda rows: tf.IndexedSlices(rows, tf.constant([0]), [1]))
dense = after_two_steps(lambda rows: rows)
print("reproduced" if sparse != dense else "fixed", f"(as a row: {sparse}, dense: {dense})")
