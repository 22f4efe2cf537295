"""With maximize=True, the steps are not those that the negated gradients give.

Found by: maximize
In: pytorch_optimizer.DAdaptAdan
"""

import torch
from pytorch_optimizer import DAdaptAdan


def end(gradient, maximize):
    x = torch.nn.Parameter(torch.zeros(1))
    optimizer = DAdaptAdan([x], lr=0.1, maximize=maximize)
    for _ in range(3):
        x.grad = torch.full((1,), gradient)
        optimizer.step()
    return x.item()


ratio = end(-1.0, True) / end(1.0, False)
print("reproduced" if abs(ratio - 1) > 1e-3 else "fixed", ratio)
