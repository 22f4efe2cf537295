"""With amsgrad=True, NovoGrad raises on a sparse gradient that holds some of the rows.

Found by: each_option
In: novograd
"""

import tensorflow as tf
from tensorflow_addons.optimizers import NovoGrad


def raises(amsgrad):
    x, rows = tf.Variable(tf.ones((5, 3))), tf.IndexedSlices(tf.ones((2, 3)), tf.constant([0, 2]))
    try:
        NovoGrad(amsgrad=amsgrad).apply_gradients([(rows, x)])
    except tf.errors.InvalidArgumentError:
        return True
    return False


print("reproduced" if raises(amsgrad=True) and not raises(amsgrad=False) else "fixed")
