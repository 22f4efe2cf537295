"""Its learning rate comes from differences of bfloat16 norms, and can be many times too large.

Found by: combinations
In: pytorch_optimizer.ASGD
"""

import torch
from pytorch_optimizer import ASGD


def learning_rates(dtype):
    """Give it the same weights and gradients in either dtype, which both hold exactly."""
    torch.manual_seed(0)
    x = torch.nn.Parameter(torch.zeros(8, 4, dtype=dtype))
    optimizer, start = ASGD([x]), torch.randn(8, 4)
    for step in range(12):
        x.data.copy_((start * (1 + step / 2000)).bfloat16())
        x.grad = (torch.randn(8, 4) * (1 + step / 2)).bfloat16().to(dtype)
        optimizer.step()
        yield optimizer.param_groups[0]["lr"]


narrow, wide = (list(learning_rates(x)) for x in (torch.bfloat16, torch.float32))
ratio = max(x / y for x, y in zip(narrow, wide))
print("reproduced" if ratio > 2 else "fixed", f"(up to {ratio:.1f} times that in float32)")
