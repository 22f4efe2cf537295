"""With fused=True, if GradScaler skips SGD's first step, its momentum is uninitialised memory.

Found by: event_pairs
In: sgd
"""

import torch

# New memory is then filled with NaN, and not with whatever was there.
torch.use_deterministic_algorithms(True)
x = torch.nn.Parameter(torch.zeros(4))
optimizer = torch.optim.SGD([x], lr=1.0, momentum=0.9, fused=True)
scaler = torch.amp.GradScaler("cpu")
for gradient in (float("inf"), 1.0):
    x.grad = scaler.scale(torch.full((4,), gradient))
    scaler.step(optimizer)
    scaler.update()
print("reproduced" if x.tolist() != [-1] * 4 else "fixed", f"(expected -1, got {x.tolist()})")
