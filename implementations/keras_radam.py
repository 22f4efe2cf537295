"""keras-radam's optimizer for the v1 API."""

from optconform import Implementation, reference

from ._requirements import needs

with needs("keras-radam 'keras<2.4' 'tensorflow<2' (on Python 3.7)"):
    from keras_radam.training import RAdamOptimizer

IMPLEMENTATIONS = [Implementation.from_class(RAdamOptimizer, reference.RAdam)]
