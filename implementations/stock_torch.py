"""`torch.optim`."""

from optconform import Implementation, reference

from ._requirements import needs

with needs("torch"):
    from torch import optim

IMPLEMENTATIONS = [
    Implementation.from_class(optim.Adam, reference.Adam, name="torch"),
    Implementation.from_class(optim.Adam, reference.AMSGrad, name="torch"),
    Implementation.from_class(optim.RAdam, reference.RAdam, name="torch"),
    Implementation.from_class(optim.AdamW, reference.AdamW, name="torch"),
    Implementation.from_class(optim.SparseAdam, reference.Adam, name="torch.SparseAdam"),
]
