"""A step raises on a float16 scalar weight beside a float16 matrix.

Found by: combinations
In: pytorch_optimizer.AdaGC
"""

import torch
from pytorch_optimizer import AdaGC


def raises(shape):
    weights = [torch.nn.Parameter(torch.ones(x, dtype=torch.float16)) for x in ((4, 2), shape)]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    try:
        AdaGC(weights).step()
    except RuntimeError:
        return True
    return False


print("reproduced" if raises(()) and not raises((1,)) else "fixed")
