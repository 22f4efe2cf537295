"""With maximize=True, the steps are not those that the negated gradients give.

Found by: maximize
In: pytorch_optimizer.Adan, pytorch_optimizer.DAdaptAdan
"""

import torch
from pytorch_optimizer import Adan, DAdaptAdan


def end(cls, gradient, maximize):
    x = torch.nn.Parameter(torch.zeros(1))
    optimizer = cls([x], lr=0.1, maximize=maximize)
    for _ in range(3):
        x.grad = torch.full((1,), gradient)
        optimizer.step()
    return x.item()


ratios = [end(cls, -1.0, True) / end(cls, 1.0, False) for cls in (Adan, DAdaptAdan)]
print("reproduced" if all(abs(ratio - 1) > 1e-3 for ratio in ratios) else "mended", ratios)
