"""TensorFlow's own optimizers in `tf.compat.v1.train`."""

import tensorflow as tf

from optconform import Implementation, reference

_train = tf.compat.v1.train

IMPLEMENTATIONS = [
    Implementation.from_class(_train.AdamOptimizer, reference.Adam),
    Implementation.from_class(_train.MomentumOptimizer, reference.SGD),
    Implementation.from_class(
        _train.GradientDescentOptimizer, reference.SGD, name="v1.GradientDescent"
    ),
    Implementation.from_class(_train.RMSPropOptimizer, reference.RMSprop),
    Implementation.from_class(_train.AdagradOptimizer, reference.Adagrad),
    Implementation.from_class(_train.AdadeltaOptimizer, reference.Adadelta),
    Implementation.from_class(_train.FtrlOptimizer, reference.FTRL),
    Implementation.from_class(_train.AdagradDAOptimizer, reference.AdagradDA),
    Implementation.from_class(_train.ProximalAdagradOptimizer, reference.ProximalAdagrad),
    Implementation.from_class(
        _train.ProximalGradientDescentOptimizer, reference.ProximalGradientDescent
    ),
]
