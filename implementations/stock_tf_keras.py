"""Keras 2 as the package tf-keras, with its legacy classes."""

from ._keras_classes import keras_optimizers
from ._requirements import needs

with needs("tf-keras"):
    from tf_keras import optimizers

IMPLEMENTATIONS = [
    *keras_optimizers(optimizers, "tf-keras"),
    *keras_optimizers(optimizers.legacy, "tf-keras.legacy"),
]
