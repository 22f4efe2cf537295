"""After a step, ProximalAdagrad's `from_config` refuses what its `get_config` gives.

Found by: event_pairs
In: proximaladagrad
"""

import tensorflow as tf
from tensorflow_addons.optimizers import ProximalAdagrad

optimizer = ProximalAdagrad()
optimizer.apply_gradients([(tf.ones(1), tf.Variable([1.0]))])
try:
    ProximalAdagrad.from_config(optimizer.get_config())
    print("fixed")
except TypeError as error:
    print("reproduced:", error)
