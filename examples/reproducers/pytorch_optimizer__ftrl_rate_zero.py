"""At a learning rate of 0, where a warm-up starts, FTRL's weights become NaN.

Found by: rate_zero
In: ftrl
"""

import torch
from pytorch_optimizer import FTRL

x = torch.nn.Parameter(torch.ones(1))
x.grad = torch.ones(1)
FTRL([x], lr=0.0).step()
print("reproduced" if x.isnan().any() else "fixed", f"({x.item():.3g})")
