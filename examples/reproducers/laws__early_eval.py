"""`eval()` raises before the first step.

Found by: evaluation
In: pytorch_optimizer.SPlus
"""

import torch
from pytorch_optimizer import SPlus

optimizer = SPlus([torch.nn.Parameter(torch.ones(2, 2))])
optimizer.train()
try:
    optimizer.eval()
    print("fixed")
except KeyError as error:
    print("reproduced", repr(error))
