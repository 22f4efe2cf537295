"""With maximize=True, a step negates the caller's gradients in place.

Found by: each_option
"""

import torch
from pytorch_optimizer import RAdam

x = torch.nn.Parameter(torch.zeros(1))
x.grad = torch.ones(1)
RAdam([x], maximize=True).step()
print("reproduced" if x.grad.item() != 1 else "mended", f"(a gradient of 1 is now {x.grad.item()})")
