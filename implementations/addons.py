"""TensorFlow Addons."""

from optconform import Implementation, reference

from ._requirements import needs

with needs("tensorflow-addons 'tensorflow<2.16'"):
    from tensorflow_addons import optimizers

IMPLEMENTATIONS = [
    Implementation.from_class(
        optimizers.RectifiedAdam, reference.RAdam, name="addons.RectifiedAdam"
    ),
    Implementation.from_class(optimizers.LazyAdam, reference.Adam, name="addons.LazyAdam"),
]
