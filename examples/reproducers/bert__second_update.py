"""Its slots are named after the weight alone, so a second update op for that weight raises.

Found by: dense_and_sparse_together
"""

import tensorflow.compat.v1 as tf
from bert.optimization import AdamWeightDecayOptimizer

x, optimizer = tf.Variable([0.0]), AdamWeightDecayOptimizer(0.1)
optimizer.minimize(x)
try:
    optimizer.minimize(2 * x)
    print("fixed")
except ValueError as error:
    print(f"reproduced ({error!s:.50})")
