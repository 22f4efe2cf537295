"""With weight_decouple=False, RAdam applies no weight decay at all.

Found by: decay_switch
In: radam
"""

import torch
from pytorch_optimizer import RAdam


def trained(weight_decay):
    x = torch.nn.Parameter(torch.ones(1))
    optimizer = RAdam([x], lr=0.1, weight_decay=weight_decay, weight_decouple=False)
    for _ in range(20):
        x.grad = torch.full((1,), -0.5)
        optimizer.step()
    return x.item()


decayed, plain = trained(1.0), trained(0.0)
print("reproduced" if decayed == plain else "fixed", f"({decayed} with decay, {plain} without)")
