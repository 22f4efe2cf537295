"""With bfloat16 weights and nesterov=False, Muon normalises its own momentum in place.

Found by: combinations
In: muon
"""

import torch


def momentum(dtype):
    x = torch.nn.Parameter(torch.zeros(2, 2, dtype=dtype))
    x.grad = torch.full_like(x, 8)
    optimizer = torch.optim.Muon([x], momentum=0.5, nesterov=False)
    optimizer.step()
    return optimizer.state[x]["momentum_buffer"][0, 0].item()


narrow, wide = momentum(torch.bfloat16), momentum(torch.float32)
print("reproduced" if narrow != wide else "fixed", f"(bfloat16: {narrow}, float32: {wide})")
