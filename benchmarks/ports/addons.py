"""More of TensorFlow Addons than the registered name has."""

from tensorflow_addons import optimizers

from optconform import Implementation, reference

PORTS = [
    Implementation.from_class(getattr(optimizers, x), getattr(reference, x), name=f"addons.{x}")
    for x in ("AdamW", "Yogi", "NovoGrad", "ProximalAdagrad")
]
