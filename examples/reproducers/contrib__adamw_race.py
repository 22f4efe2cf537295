"""In a v1 graph whose ops run in parallel, AdamW's decay does not wait for the gradient.

The gradient may then be computed from a decayed weight.

Found by: reads_and_writes_are_ordered
"""

import time

import tensorflow.compat.v1 as tf
from tensorflow.contrib.opt import AdamWOptimizer


def seen_by_the_gradient():
    config = tf.ConfigProto(inter_op_parallelism_threads=2)
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        x = tf.Variable(1.0, use_resource=True)
        # Stands for the layers that run before this weight is read.
        with tf.control_dependencies([tf.py_func(lambda: time.sleep(0.5), [], [])]):
            gradient = x.read_value()
        update = AdamWOptimizer(weight_decay=0.5).apply_gradients([(gradient, x)])
        session.run(tf.global_variables_initializer())
        return session.run([gradient, update])[0]


seen = seen_by_the_gradient()
print("reproduced" if seen != 1 else "fixed", f"(the weight is 1.0, and the gradient saw {seen})")
