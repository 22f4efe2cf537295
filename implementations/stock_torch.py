"""`torch.optim`."""

from optconform import Implementation, reference

from ._requirements import needs
from ._stock import namesakes

with needs("torch"):
    from torch import optim

IMPLEMENTATIONS = [
    *namesakes(optim, "torch"),
    Implementation.from_class(optim.SparseAdam, reference.Adam, name="torch.SparseAdam"),
]
