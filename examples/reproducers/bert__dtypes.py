"""Its slots are always float32, so weights of any other dtype raise.

Found by: dense_updates
"""

import tensorflow.compat.v1 as tf
from bert.optimization import AdamWeightDecayOptimizer

x = tf.Variable([0.0], dtype=tf.float64)
try:
    AdamWeightDecayOptimizer(0.1).minimize(x)
    print("fixed")
except TypeError as error:
    print(f"reproduced ({error})")
