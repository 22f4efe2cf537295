"""With fused=True, a weight or gradient that is not contiguous gets other elements' steps.

Found by: layouts, combinations, resume_in_another_layout
"""

import torch


def step(fused):
    x = torch.nn.Parameter(torch.zeros(2, 3).t())
    x.grad = torch.tensor([[1.0, -1.0]] * 3)
    torch.optim.AdamW([x], lr=1.0, fused=fused).step()
    return x.detach().round().tolist()


fused, plain = step(True), step(False)
print("reproduced" if fused != plain else "mended", f"(fused: {fused}, otherwise: {plain})")
