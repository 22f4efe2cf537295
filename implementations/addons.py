"""TensorFlow Addons."""

from optconform import reference
from optconform.implementations._keras_style import keras_style
from optconform.implementations._requirements import needs

with needs("tensorflow-addons 'tensorflow<2.16'"):
    from tensorflow_addons import optimizers

IMPLEMENTATIONS = [
    keras_style(reference.RAdam, optimizers.RectifiedAdam, "addons.RectifiedAdam"),
    keras_style(reference.Adam, optimizers.LazyAdam, "addons.LazyAdam"),
]
