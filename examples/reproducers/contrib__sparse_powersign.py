"""tf.contrib's PowerSign has no sparse update for resource variables.

Found by: sparse_updates
"""

import tensorflow as tf

x = tf.compat.v1.Variable([0.0, 0.0], use_resource=True)
try:
    tf.contrib.opt.PowerSignOptimizer().minimize(tf.gather(x, [0]))
    print("mended")
except NotImplementedError:
    print("reproduced (NotImplementedError)")
