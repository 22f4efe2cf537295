"""In float16, its step size never grows, so the weights all but stand still.

Found by: dense_updates, combinations
In: dadaptation.DAdaptAdan, pytorch_optimizer.DAdaptAdan
"""

import dadaptation
import pytorch_optimizer
import torch


def distance(library, dtype):
    torch.manual_seed(0)
    x = torch.nn.Parameter(torch.full((8, 4), 2.0**-9, dtype=dtype))
    optimizer = library.DAdaptAdan([x])
    for _ in range(30):
        x.grad = (1 + torch.randn(8, 4) / 2).to(dtype)
        optimizer.step()
    return (x.detach().float() - 2.0**-9).abs().mean().item()


shares = [
    distance(x, torch.float16) / distance(x, torch.float32)
    for x in (dadaptation, pytorch_optimizer)
]
print("reproduced" if max(shares) < 0.1 else "fixed", f"(of the way in float32: {shares})")
