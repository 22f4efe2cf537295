"""More of TensorFlow Addons than the registered name has."""

from tensorflow_addons import optimizers

from optconform import Implementation, reference

PORTS = [Implementation.from_class(optimizers.AdamW, reference.AdamW, name="addons.AdamW")]
