"""Nadam raises in a `tf.function` within a `tf.Graph`.

Found by: dense_updates
In: nadam
"""

import tensorflow as tf
import tf_keras

with tf.Graph().as_default():
    x, optimizer = tf.Variable(0.0), tf_keras.optimizers.Nadam()
    optimizer.build([x])
    try:
        tf.function(lambda: optimizer.apply_gradients([(tf.ones(()), x)]) and None)()
        print("fixed")
    except TypeError as error:
        print(f"reproduced ({str(error).splitlines()[-1].strip()})")
