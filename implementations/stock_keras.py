"""`tf.keras.optimizers` of whichever generation, or Keras 3's where there is no TensorFlow."""

import importlib.util

from ._requirements import needs
from ._stock import namesakes

with needs("keras"):
    if importlib.util.find_spec("tensorflow"):
        from tensorflow import keras
    else:
        import keras

IMPLEMENTATIONS = namesakes(keras.optimizers, "keras")
