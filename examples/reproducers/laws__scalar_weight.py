"""With `max_grad_norm`, a step raises on a scalar weight.

Found by: combinations
In: pytorch_optimizer.Adan
"""

import torch
from pytorch_optimizer import Adan

x = torch.nn.Parameter(torch.tensor(0.5))
x.grad = torch.tensor(1.0)
try:
    Adan([x], max_grad_norm=1.0, foreach=False).step()
    print("mended")
except RuntimeError as error:
    print("reproduced", f"({error})")
