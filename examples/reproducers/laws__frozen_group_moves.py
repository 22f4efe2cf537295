"""A group at a learning rate of 0 moves at the other group's.

Found by: rate_zero
In: dadaptation.DAdaptLion
"""

import torch
from dadaptation import DAdaptLion

x, y = (torch.nn.Parameter(torch.ones(1)) for _ in range(2))
optimizer = DAdaptLion([{"params": [x]}, {"params": [y], "lr": 0.0}], d0=0.1)
x.grad, y.grad = torch.ones(1), torch.ones(1)
optimizer.step()
print("reproduced" if y.item() != 1 else "fixed", f"({y.item():.3g}, not 1)")
