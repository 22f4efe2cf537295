"""keras-radam's optimizer for the v1 API."""

from optconform import Implementation, reference
from optconform.implementations._requirements import needs

with needs("keras-radam 'keras<2.4' 'tensorflow<2' (on Python 3.7)"):
    from keras_radam.training import RAdamOptimizer

IMPLEMENTATIONS = [
    Implementation(
        reference.RAdam, lambda h: RAdamOptimizer(h.learning_rate, h.beta1, h.beta2, h.epsilon)
    )
]
