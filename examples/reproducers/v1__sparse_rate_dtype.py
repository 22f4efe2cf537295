"""With a float32 tensor as the rate, it raises on a float64 resource variable's sparse gradient.

Found by: rate_as_tensor
In: sgd
"""

import tensorflow.compat.v1 as tf

x = tf.Variable([[1.0]], dtype=tf.float64, use_resource=True)
optimizer = tf.train.GradientDescentOptimizer(tf.constant(0.1))
optimizer.minimize(x * 1)
try:
    optimizer.minimize(tf.gather(x, [0]))
    print("fixed")
except TypeError as error:
    print(f"reproduced (a dense gradient works, and a sparse one raises: {error})")
