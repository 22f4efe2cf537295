"""With foreach=True and Nesterov momentum, SGD overwrites the gradients.

Found by: each_option
In: sgd
"""

import torch

x = torch.nn.Parameter(torch.zeros(1))
x.grad = torch.ones(1)
torch.optim.SGD([x], momentum=0.5, nesterov=True, foreach=True).step()
print("reproduced" if x.grad.item() != 1 else "mended", f"(a gradient of 1 is now {x.grad.item()})")
