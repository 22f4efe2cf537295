"""On TensorFlow, Keras's Adafactor raises on float16 variables in a `tf.function`.

Found by: dense_updates
In: adafactor
"""

import keras
import tensorflow as tf

x = keras.Variable(tf.ones((2, 2)), dtype="float16")
optimizer = keras.optimizers.Adafactor()
optimizer.build([x])
try:
    tf.function(lambda: optimizer.apply([tf.ones((2, 2), "float16")], [x]))()
    print("fixed")
except NotImplementedError as error:
    print(f"reproduced ({str(error).splitlines()[-1].strip()})")
