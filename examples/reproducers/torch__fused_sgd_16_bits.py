"""With fused=True on a CPU, SGD does not move 16-bit weights.

Only those after a tensor's last whole vector move: with AVX2, the last 15 at most.

Found by: dense_updates, free_running_weights
In: sgd
"""

import torch

x = torch.nn.Parameter(torch.zeros(64, dtype=torch.bfloat16))
x.grad = torch.ones_like(x)
torch.optim.SGD([x], lr=0.5, fused=True).step()
unmoved = int((x == 0).sum())
print("reproduced" if unmoved else "fixed", f"({unmoved} of 64 weights did not move)")
