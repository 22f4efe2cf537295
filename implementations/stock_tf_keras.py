"""Keras 2 as the package tf-keras, with its legacy classes."""

from ._requirements import needs
from ._stock import namesakes

with needs("tf-keras"):
    from tf_keras import optimizers

IMPLEMENTATIONS = [
    *namesakes(optimizers, "tf-keras"),
    *namesakes(optimizers.legacy, "tf-keras.legacy"),
]
