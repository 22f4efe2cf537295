"""The first five steps go uphill.

Found by: downhill
In: pytorch_optimizer.Ranger
"""

import torch
from pytorch_optimizer import Ranger

x = torch.nn.Parameter(torch.zeros(1))
optimizer = Ranger([x])
for _ in range(5):
    x.grad = torch.ones(1)
    optimizer.step()
print("reproduced" if x.item() > 0 else "fixed", f"({x.item():.3g} under a gradient of 1)")
