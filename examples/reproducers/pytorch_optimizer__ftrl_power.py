"""FTRL divides by √n at any `lr_power`, though it builds z with the given power.

The formula in Keras's docs has the same slip, and Keras's code does not.

Found by: each_hyperparameter
In: ftrl
"""

import torch
from pytorch_optimizer import FTRL

# At a power of 0 the rate is constant, so the first step from 0 is -lr·g.
x = torch.nn.Parameter(torch.zeros(1))
x.grad = torch.full((1,), 4.0)
FTRL([x], lr=0.1, lr_power=0.0).step()
print("reproduced" if abs(x.item() + 0.4) > 0.01 else "fixed", f"({x.item():.3g}, and not -0.4)")
