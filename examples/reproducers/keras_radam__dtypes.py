"""keras-radam's v1 optimizer mixes its float32 step count with weights of any other dtype.

Found by: dense_updates
"""

import tensorflow.compat.v1 as tf
from keras_radam.training import RAdamOptimizer

x = tf.Variable([0.0], dtype=tf.float64)
try:
    RAdamOptimizer().minimize(x)
    print("fixed")
except TypeError as error:
    print(f"reproduced ({error})")
