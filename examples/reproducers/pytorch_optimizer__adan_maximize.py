"""With maximize=True, Adan notes its first gradient before it negates it.

So its first change of gradient is twice that gradient, and not 0.

Found by: maximize, each_option
In: adan
"""

import torch
from pytorch_optimizer import Adan


def first_step(gradient, maximize):
    x = torch.nn.Parameter(torch.zeros(1))
    x.grad = torch.full((1,), gradient)
    Adan([x], lr=0.1, eps=1.0, maximize=maximize).step()
    return x.item()


climbing, plain = first_step(-1.0, True), first_step(1.0, False)
print("reproduced" if abs(climbing / plain - 1) > 0.01 else "fixed", climbing, plain)
