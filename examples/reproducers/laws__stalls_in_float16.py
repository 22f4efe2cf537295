"""In float16, its step size never grows, so the weights all but stand still.

Found by: dense_updates, combinations
In: pytorch_optimizer.DAdaptAdan
"""

import torch
from pytorch_optimizer import DAdaptAdan


def distance(dtype):
    torch.manual_seed(0)
    x = torch.nn.Parameter(torch.full((8, 4), 2.0**-9, dtype=dtype))
    optimizer = DAdaptAdan([x])
    for _ in range(30):
        x.grad = (1 + torch.randn(8, 4) / 2).to(dtype)
        optimizer.step()
    return (x.detach().float() - 2.0**-9).abs().mean().item()


narrow, wide = distance(torch.float16), distance(torch.float32)
print("reproduced" if narrow < wide / 10 else "mended", f"({narrow:.2g} against {wide:.2g})")
