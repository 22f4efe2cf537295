"""tf.contrib's PowerSign and AddSign have no sparse update for resource variables.

Found by: sparse_updates
"""

import tensorflow as tf


def raises(cls):
    x = tf.compat.v1.Variable([0.0, 0.0], use_resource=True)
    try:
        cls().minimize(tf.gather(x, [0]))
    except NotImplementedError:
        return True
    return False


both = raises(tf.contrib.opt.PowerSignOptimizer) and raises(tf.contrib.opt.AddSignOptimizer)
print("reproduced (NotImplementedError)" if both else "fixed")
